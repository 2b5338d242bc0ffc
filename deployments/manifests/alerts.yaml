# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: slatewise
    rules:
      - alert: SlatewiseDown
        expr: max by (job) (up{job=~"slatewise.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No replica answers a scrape."}
      - alert: SlatewiseErrors
        expr: increase(slatewise_refusals_total{status="500"}[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Calls fail with an internal error."}
      - alert: SlatewiseOverloaded
        expr: >-
          sum without (status) (rate(slatewise_refusals_total{status="503"}[5m]))
          > 0.01 * sum without (pipeline, call, degraded) (rate(slatewise_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "More than one call is shed for every 100 served."}
      - alert: SlatewiseDegraded
        expr: >-
          sum without (call, degraded) (rate(slatewise_requests_total{degraded="true"}[5m]))
          > 0.05 * sum without (call, degraded) (rate(slatewise_requests_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the slates of {{ $labels.pipeline }} are degraded."}
      - alert: SlatewiseBudgetNearlySpent
        expr: histogram_quantile(0.95, rate(slatewise_step_budget_used_bucket[5m])) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.step }} often takes over 80% of its budget."}
      - alert: SlatewiseBreakerOpen
        expr: slatewise_breaker_open > 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.step }} keeps failing, and is being skipped."}
      - alert: SlatewiseFeaturesStale
        expr: slatewise_feature_age_seconds > 0.75 * slatewise_feature_age_limit_seconds
        labels: {severity: warning}
        annotations: {summary: "Item features are not being refreshed."}
      - alert: SlatewiseDiversityFell
        expr: >-
          rate(slatewise_slate_diversity_sum[1h]) / rate(slatewise_slate_diversity_count[1h])
          < 0.7 * rate(slatewise_slate_diversity_sum[1d]) / rate(slatewise_slate_diversity_count[1d])
          and increase(slatewise_slate_diversity_count[1h]) >= 30
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Slates of {{ $labels.pipeline }} are 30% less diverse than usual."}
      - alert: SlatewiseLogLosing
        expr: increase(slatewise_log_events_total{event=~"decisions_dropped|feedback_refused"}[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The decision log cannot store all that it is given."}
      - alert: SlatewiseReleaseStuck
        expr: count without (config, catalog) (sum without (deployment) (slatewise_replicas)) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Replicas serve different releases."}
