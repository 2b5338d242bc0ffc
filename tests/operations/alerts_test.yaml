# For `promtool test rules`. For each rule, the job "slatewise-well" stays just short of its limit.
rule_files: [../../deployments/manifests/alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="slatewise-well", instance="a"}', values: 0+0x600}
      - {series: 'up{job="slatewise-well", instance="b"}', values: 1+0x600}
      - {series: 'up{job="slatewise-down"}', values: 0+0x600}
      - {series: 'up{job="another-service"}', values: 0+0x600}

      - {series: 'slatewise_refusals_total{job="slatewise-well", status="500"}', values: 3+0x600}
      - {series: 'slatewise_refusals_total{job="errors", status="500"}', values: 0+1x600}

      - {series: 'slatewise_refusals_total{job="slatewise-well", status="422"}', values: 0+500x600}
      - {series: 'slatewise_refusals_total{job="slatewise-well", status="503"}', values: 0+9x600}
      - {series: 'slatewise_refusals_total{job="busy", status="503"}', values: 0+11x600}
      - {series: 'slatewise_requests_total{job="busy", degraded="false"}', values: 0+1000x600}

      - {series: 'slatewise_requests_total{job="slatewise-well", degraded="false"}', values: 0+951x600}
      - {series: 'slatewise_requests_total{job="slatewise-well", degraded="true"}', values: 0+49x600}
      - {series: 'slatewise_requests_total{job="degraded", degraded="false"}', values: 0+949x600}
      - {series: 'slatewise_requests_total{job="degraded", degraded="true"}', values: 0+51x600}

      - {series: 'slatewise_step_budget_used_bucket{job="slatewise-well", le="0.8"}', values: 0+96x600}
      - {series: 'slatewise_step_budget_used_bucket{job="slatewise-well", le="1.0"}', values: 0+100x600}
      - {series: 'slatewise_step_budget_used_bucket{job="slatewise-well", le="+Inf"}', values: 0+100x600}
      - {series: 'slatewise_step_budget_used_bucket{job="slow", le="0.8"}', values: 0+94x600}
      - {series: 'slatewise_step_budget_used_bucket{job="slow", le="1.0"}', values: 0+100x600}
      - {series: 'slatewise_step_budget_used_bucket{job="slow", le="+Inf"}', values: 0+100x600}

      - {series: 'slatewise_breaker_open{job="slatewise-well"}', values: 0+0x600}
      - {series: 'slatewise_breaker_open{job="broken"}', values: 1+0x600}

      - {series: 'slatewise_feature_age_seconds{job="slatewise-well"}', values: 220+0x600}
      - {series: 'slatewise_feature_age_limit_seconds{job="slatewise-well"}', values: 300+0x600}
      - {series: 'slatewise_feature_age_seconds{job="stale"}', values: 230+0x600}
      - {series: 'slatewise_feature_age_limit_seconds{job="stale"}', values: 300+0x600}

      - {series: 'slatewise_slate_diversity_count{job="slatewise-well"}', values: 0+10x600}
      - {series: 'slatewise_slate_diversity_sum{job="slatewise-well"}', values: 0+6x499 3000+4x100}
      - {series: 'slatewise_slate_diversity_count{job="samey"}', values: 0+10x600}
      - {series: 'slatewise_slate_diversity_sum{job="samey"}', values: 0+6x499 3000+3x100}

      - {series: 'slatewise_log_events_total{job="slatewise-well", event="decisions_written"}', values: 0+9x600}
      - {series: 'slatewise_log_events_total{job="full", event="decisions_dropped"}', values: 0+9x600}

      - {series: 'slatewise_replicas{job="slatewise-well", deployment="score", config="a"}', values: 2+0x600}
      - {series: 'slatewise_replicas{job="slatewise-well", deployment="rerank", config="a"}', values: 2+0x600}
      - {series: 'slatewise_replicas{job="split", deployment="score", config="a"}', values: 2+0x600}
      - {series: 'slatewise_replicas{job="split", deployment="rerank", config="b"}', values: 2+0x600}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10h
        exp_samples:
          - {labels: '{alertname="SlatewiseDown", job="slatewise-down"}', value: 1}
          - {labels: '{alertname="SlatewiseErrors", job="errors"}', value: 1}
          - {labels: '{alertname="SlatewiseOverloaded", job="busy"}', value: 1}
          - {labels: '{alertname="SlatewiseDegraded", job="degraded"}', value: 1}
          - {labels: '{alertname="SlatewiseBudgetNearlySpent", job="slow"}', value: 1}
          - {labels: '{alertname="SlatewiseBreakerOpen", job="broken"}', value: 1}
          - {labels: '{alertname="SlatewiseFeaturesStale", job="stale"}', value: 1}
          - {labels: '{alertname="SlatewiseDiversityFell", job="samey"}', value: 1}
          - {labels: '{alertname="SlatewiseLogLosing", job="full"}', value: 1}
          - {labels: '{alertname="SlatewiseReleaseStuck", job="split"}', value: 1}
