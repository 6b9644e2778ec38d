# Prometheus rules. Scrape each node directly, not through NGINX, in a job named idmint.
groups:
  - name: idmint
    rules:
      - alert: IdmintNodeDown
        expr: up{job="idmint"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: IdmintCannotMint
        expr: idmint_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no lane up and no IDs left."

      - alert: IdmintRequestsFail
        expr: increase(idmint_request_errors_total{code=~"STORE_.*|EXHAUSTED|.*NODE.*|STRATEGY_FAILED|INTERNAL"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Requests to {{ $labels.instance }} fail with {{ $labels.code }}."

      - alert: IdmintLaneDown
        expr: idmint_lane_state{state="down"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach lane {{ $labels.lane }}. See /v1/lanes."

      - alert: IdmintLaneNeedsAnOperator
        expr: idmint_lane_state{state=~"fenced|moved|mismatch"} == 1
        labels: { severity: critical }
        annotations:
          summary: "Lane {{ $labels.lane }} is in the state {{ $labels.state }}. Run idmint doctor."

      # A server may find a loss as it starts, before its counter was ever scraped at zero.
      - alert: IdmintStoreLostCommits
        expr: >-
          increase(idmint_store_losses_total[15m]) > 0
          or (idmint_store_losses_total > 0 unless idmint_store_losses_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.store }} or the other of its pair lost commits. No ID repeats, but find out why."

      - alert: IdmintHealingStuck
        expr: idmint_healing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot bring a pair level, so a second loss could repeat IDs. Run idmint doctor."

      # While a lane is up a short runway is harmless, and a strict key never has any.
      - alert: IdmintRunwayShort
        expr: idmint_key_runway_seconds < 120 unless on (job, instance) idmint_lane_state{state="up"}
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no lane up, and under two minutes of key {{ $labels.key }} left."

      - alert: IdmintReservationsSlow
        expr: histogram_quantile(0.9, rate(idmint_reservation_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Reservations on lane {{ $labels.lane }} take {{ $labels.instance }} over half a second."

      # Each server reads this from the store, so it covers what clients, libraries and other servers have used.
      - alert: IdmintKeyNearItsEnd
        expr: max by (job, key) (idmint_key_used_ratio) > 0.8
        labels: { severity: warning }
        annotations:
          summary: "Key {{ $labels.key }} has used {{ $value | humanizePercentage }} of its space."

      - alert: IdmintTokenAtItsLimit
        expr: sum by (job, token, reason) (increase(idmint_token_refusals_total{reason!="forbidden"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Token {{ $labels.token }} keeps being refused for its {{ $labels.reason }}."

      - alert: IdmintConfigRefused
        expr: idmint_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has not taken over its config file. Its log says why."

      - alert: IdmintClockOff
        expr: abs(idmint_clock_offset_seconds) > 2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The clocks of {{ $labels.instance }} and the store disagree. Check NTP on both."
