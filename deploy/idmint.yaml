# One node's config, as idmint.service and compose.yaml use it. The variables come from the environment.
store: ${STORE_URL}
keys:
  orders: {}
  events: { kind: snowflake }
server:
  host: 0.0.0.0
  port: 7070
  workers: auto
  # To replace a token with no restart, give tokenFile: PATH in place of token.
  tokens:
    - { name: apps, token: "${MINT_TOKEN}", role: mint }
    - { name: ops, token: "${ADMIN_TOKEN}", role: admin }
