# promtool test rules tierwatch.rules.test.yml
rule_files: [tierwatch.rules.yml]
tests:
  - name: a healthy server raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tierwatch"}', values: 1x90}
      - {series: 'tierwatch_rule_lag_seconds{lane="prompt"}', values: 1x40 90 1x48}
      - {series: 'tierwatch_loop_last_success_timestamp_seconds{loop="calls"}', values: 0+60x90}
      - {series: 'tierwatch_receiver_broken{receiver="pager"}', values: 0x88 1 1}
      - {series: 'tierwatch_exports_refused_total{status="503"}', values: 0x88 1 1}
      - {series: tierwatch_spans_rejected_total, values: 0x90}
      - {series: tierwatch_spans_stored_total, values: 0+10x90}
      - {series: tierwatch_policy_broken, values: 0x90}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[90m])
        eval_time: 90m
        exp_samples: []

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="tierwatch"}', values: 0x90}
      - {series: 'tierwatch_rule_lag_seconds{lane="prompt"}', values: 0+60x90}
      - {series: 'tierwatch_loop_last_success_timestamp_seconds{loop="calls"}', values: 0x90}
      - {series: 'tierwatch_receiver_broken{receiver="pager"}', values: 1x90}
      - {series: 'tierwatch_exports_refused_total{status="401"}', values: 0+1x90}
      - {series: tierwatch_spans_rejected_total, values: 0+1x90}
      - {series: tierwatch_spans_stored_total, values: 5x90}
      - {series: tierwatch_policy_broken, values: 1x90}
      - {series: tierwatch_store_damaged, values: 1x90}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 90m
        exp_samples: [{labels: '{}', value: 9}]

  - name: a missing scrape job counts as down
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TierwatchDown"}', value: 1}]
