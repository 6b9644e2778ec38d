# For `promtool test rules`. Node a is well throughout; node b has every trouble from the tenth minute.
rule_files: [../../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="idmint",instance="a"}', values: 1x30 }
      - { series: 'up{job="idmint",instance="b"}', values: 1x9 0x20 }
      - { series: 'up{job="other",instance="c"}', values: 0x30 }
      - { series: 'idmint_ready{instance="a"}', values: 1x30 }
      - { series: 'idmint_ready{instance="b"}', values: 1x9 0x20 }
      - { series: 'idmint_request_errors_total{instance="a",code="UNKNOWN_KEY"}', values: 0+5x30 }
      - { series: 'idmint_request_errors_total{instance="b",code="STORE_UNAVAILABLE"}', values: 0x9 1+1x20 }
      - { series: 'idmint_lane_state{instance="a",lane="0",state="up"}', values: 1x30 }
      - { series: 'idmint_lane_state{instance="b",lane="0",state="up"}', values: 1x9 stale }
      - { series: 'idmint_lane_state{instance="b",lane="0",state="down"}', values: _x10 1x20 }
      - { series: 'idmint_lane_state{instance="b",lane="1",state="fenced"}', values: _x10 1x20 }
      - { series: 'idmint_key_runway_seconds{instance="a",key="invoices"}', values: 0x30 }
      - { series: 'idmint_key_runway_seconds{instance="b",key="orders"}', values: 100x30 }
      - { series: 'idmint_key_runway_seconds{instance="b",key="events"}', values: 300x30 }
      - { series: 'idmint_reservation_seconds_bucket{instance="a",lane="0",le="0.5"}', values: 0+10x30 }
      - { series: 'idmint_reservation_seconds_bucket{instance="a",lane="0",le="+Inf"}', values: 0+10x30 }
      - { series: 'idmint_reservation_seconds_bucket{instance="b",lane="0",le="0.5"}', values: 0+10x9 90x20 }
      - { series: 'idmint_reservation_seconds_bucket{instance="b",lane="0",le="1"}', values: 0+10x30 }
      - { series: 'idmint_reservation_seconds_bucket{instance="b",lane="0",le="+Inf"}', values: 0+10x30 }
      - { series: 'idmint_key_used_ratio{instance="a",key="orders"}', values: 0.5x30 }
      - { series: 'idmint_key_used_ratio{instance="b",key="orders"}', values: 0.5x9 0.85x20 }
      - { series: 'idmint_token_refusals_total{instance="a",token="shop",reason="forbidden"}', values: 0+1x30 }
      - { series: 'idmint_token_refusals_total{instance="a",token="shop",reason="idsPerMinute"}', values: 0x15 9x15 }
      - { series: 'idmint_token_refusals_total{instance="b",token="etl",reason="idsPerMinute"}', values: 0x9 1+1x20 }
      - { series: 'idmint_reload_failed{instance="a"}', values: 0x22 1x2 0x5 }
      - { series: 'idmint_reload_failed{instance="b"}', values: 0x9 1x20 }
      - { series: 'idmint_clock_offset_seconds{instance="a"}', values: 0.1x30 }
      - { series: 'idmint_clock_offset_seconds{instance="b"}', values: 0x9 -3600x20 }
      - { series: 'idmint_store_losses_total{instance="a",store="mysql://db/ids"}', values: 0x30 }
      - { series: 'idmint_store_losses_total{instance="b",store="mysql://db/ids"}', values: 0x9 1x20 }
      - { series: 'idmint_healing{instance="a"}', values: 0x30 }
      - { series: 'idmint_healing{instance="b"}', values: 0x9 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 9m, exp_samples: [] }
    alert_rule_test:
      - alertname: IdmintNodeDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, job: idmint, instance: b }
            exp_annotations: { summary: "b cannot be scraped." }
      - alertname: IdmintCannotMint
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, instance: b }
            exp_annotations: { summary: "b has no lane up and no IDs left." }
      - alertname: IdmintRequestsFail
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, instance: b, code: STORE_UNAVAILABLE }
            exp_annotations: { summary: "Requests to b fail with STORE_UNAVAILABLE." }
      - alertname: IdmintLaneDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b, lane: "0", state: down }
            exp_annotations: { summary: "b cannot reach lane 0. See /v1/lanes." }
      - alertname: IdmintLaneNeedsAnOperator
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, instance: b, lane: "1", state: fenced }
            exp_annotations: { summary: "Lane 1 is in the state fenced. Run idmint doctor." }
      - alertname: IdmintStoreLostCommits
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b, store: "mysql://db/ids" }
            exp_annotations: &lost
              summary: "mysql://db/ids or the other of its pair lost commits. No ID repeats, but find out why."
      - alertname: IdmintHealingStuck
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations:
              summary: "b cannot bring a pair level, so a second loss could repeat IDs. Run idmint doctor."
      - alertname: IdmintRunwayShort
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, instance: b, key: orders }
            exp_annotations: { summary: "b has no lane up, and under two minutes of key orders left." }
      - alertname: IdmintReservationsSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b, lane: "0" }
            exp_annotations: { summary: "Reservations on lane 0 take b over half a second." }
      - alertname: IdmintKeyNearItsEnd
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, key: orders }
            exp_annotations: { summary: "Key orders has used 85% of its space." }
      - alertname: IdmintTokenAtItsLimit
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, token: etl, reason: idsPerMinute }
            exp_annotations: { summary: "Token etl keeps being refused for its idsPerMinute." }
      - alertname: IdmintConfigRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations: { summary: "b has not taken over its config file. Its log says why." }
      - alertname: IdmintClockOff
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations: { summary: "The clocks of b and the store disagree. Check NTP on both." }
  # A node starts in the tenth minute, finds a loss before its first scrape, and heals it.
  - interval: 1m
    input_series:
      - { series: 'idmint_store_losses_total{instance="c",store="mysql://db/ids"}', values: _x10 1x20 }
      - { series: 'idmint_healing{instance="c"}', values: _x10 1x2 0x17 }
    alert_rule_test:
      - alertname: IdmintStoreLostCommits
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: c, store: "mysql://db/ids" }
            exp_annotations: *lost
      - { alertname: IdmintHealingStuck, eval_time: 12m, exp_alerts: [] }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 27m, exp_samples: [] }
