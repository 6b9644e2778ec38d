# What `npm start` serves: a key of each built-in kind. Every option is in docs/cli.md.
store: sqlite:idmint.db

keys:
  orders:
    description: Primary keys
  events:
    description: Primary keys that sort by time
    kind: snowflake
  # A stored pattern is frozen, so do not call this `citizens`: older stores have that key, whose region takes letters.
  residents:
    description: Resident IDs, counted for each region and day of birth
    kind: template
    pattern: "{region:6:digits}{date:yyyyMMdd}{seq:3}{check:mod11-2}"
    timeZone: Asia/Shanghai
  messages:
    description: A timestamp, the node number and a counter
    kind: template
    pattern: "{timestamp}{node:4}{seq}"
    step: 1000
  invoices:
    description: Consecutive for each tenant and year, across all processes
    kind: template
    pattern: "{tenant}-{date:yyyy}-{seq:6}"
    strict: true
  receipts:
    description: Order numbers that do not give away volume
    kind: template
    pattern: "{seq:10:scrambled}{check:luhn}"
