rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: busy and well
    interval: 1m
    input_series:
      - {series: 'up{job="patchgate"}', values: 1+0x60}
      - {series: 'patchgate_healthy{job="patchgate"}', values: 1+0x60}
      - {series: 'patchgate_checks_total{job="patchgate", verdict="error"}', values: 0+1x60}
      - {series: 'patchgate_checks_total{job="patchgate", verdict="pass"}', values: 0+19x60}
      - {series: 'patchgate_phase_seconds_bucket{job="patchgate", phase="queued", le="120.0"}', values: 0+19x60}
      - {series: 'patchgate_phase_seconds_bucket{job="patchgate", phase="queued", le="300.0"}', values: 0+20x60}
      - {series: 'patchgate_phase_seconds_bucket{job="patchgate", phase="queued", le="+Inf"}', values: 0+20x60}
      - {series: 'patchgate_checks_queued{job="patchgate"}', values: 3+0x60}
      - {series: 'patchgate_grpc_calls_total{job="patchgate", code="RESOURCE_EXHAUSTED", method="SubmitCheck"}', values: 5+0x60}
      - {series: 'patchgate_image_builds_total{job="patchgate", outcome="failed"}', values: 4+0x60}
      - {series: 'patchgate_host_disk_free_bytes{job="patchgate"}', values: 5000000000+0x60}
      - {series: 'patchgate_host_memory_available_bytes{job="patchgate"}', values: 300+0x60}
      - {series: 'patchgate_host_memory_bytes{job="patchgate"}', values: 1000+0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []
  - name: in trouble
    interval: 1m
    input_series:
      - {series: 'up{job="patchgate"}', values: 0+0x60}
      - {series: 'patchgate_healthy{job="patchgate"}', values: 0+0x60}
      - {series: 'patchgate_checks_total{job="patchgate", verdict="error"}', values: 0+5x60}
      - {series: 'patchgate_checks_total{job="patchgate", verdict="pass"}', values: 0+15x60}
      - {series: 'patchgate_phase_seconds_bucket{job="patchgate", phase="queued", le="120.0"}', values: 0+5x60}
      - {series: 'patchgate_phase_seconds_bucket{job="patchgate", phase="queued", le="300.0"}', values: 0+20x60}
      - {series: 'patchgate_phase_seconds_bucket{job="patchgate", phase="queued", le="+Inf"}', values: 0+20x60}
      - {series: 'patchgate_checks_queued{job="patchgate"}', values: 3+0x60}
      - {series: 'patchgate_grpc_calls_total{job="patchgate", code="RESOURCE_EXHAUSTED", method="SubmitCheck"}', values: 0+1x60}
      - {series: 'patchgate_image_builds_total{job="patchgate", outcome="failed"}', values: 0+1x60}
      - {series: 'patchgate_host_disk_free_bytes{job="patchgate"}', values: 1000+0x60}
      - {series: 'patchgate_host_memory_available_bytes{job="patchgate"}', values: 10+0x60}
      - {series: 'patchgate_host_memory_bytes{job="patchgate"}', values: 1000+0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="PatchgateDown"}', value: 1}
          - {labels: '{alertname="PatchgateNotServing"}', value: 1}
          - {labels: '{alertname="PatchgateErrors"}', value: 1}
          - {labels: '{alertname="PatchgateQueueSlow"}', value: 1}
          - {labels: '{alertname="PatchgateTurningAway"}', value: 1}
          - {labels: '{alertname="PatchgateBuildsFail"}', value: 1}
          - {labels: '{alertname="PatchgateDiskLow"}', value: 1}
          - {labels: '{alertname="PatchgateMemoryLow"}', value: 1}
  - name: stuck
    interval: 1m
    input_series:
      - {series: 'patchgate_checks_total{job="patchgate", verdict="pass"}', values: 7+0x60}
      - {series: 'patchgate_checks_queued{job="patchgate"}', values: 3+0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="PatchgateQueueStuck"}', value: 1}
