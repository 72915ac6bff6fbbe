groups:
  - name: patchgate
    rules:
      - alert: PatchgateDown
        expr: up{job="patchgate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The runner doesn't answer Prometheus. See its log, and the scrape's token.

      - alert: PatchgateNotServing
        expr: patchgate_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The runner can't carry out checks. Run `patchgate doctor`.

      - alert: PatchgateErrors
        expr: |
          sum without (verdict) (increase(patchgate_checks_total{verdict="error"}[15m]))
            > 0.1 * sum without (verdict) (increase(patchgate_checks_total[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of checks end in `error`. See `patchgate history --verdict error`.

      - alert: PatchgateQueueSlow
        expr: histogram_quantile(0.9, rate(patchgate_phase_seconds_bucket{phase="queued"}[15m])) > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Checks wait over two minutes for a slot. Add cores or workers.

      - alert: PatchgateQueueStuck
        expr: |
          min_over_time(patchgate_checks_queued[30m]) > 0
            and sum without (verdict) (increase(patchgate_checks_total[30m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Checks wait, and none has ended for half an hour. See `patchgate history`.

      - alert: PatchgateTurningAway
        expr: sum without (method, code) (rate(patchgate_grpc_calls_total{code="RESOURCE_EXHAUSTED"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Callers keep being refused for lack of room in the queue or on the disk.

      - alert: PatchgateBuildsFail
        expr: increase(patchgate_image_builds_total{outcome="failed"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Image builds keep failing. A package mirror may be out of reach.

      - alert: PatchgateDiskLow
        expr: patchgate_host_disk_free_bytes < 1024 ^ 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The data folder's disk has under 1 GiB free. Lower `--disk-budget`, or make room.

      - alert: PatchgateMemoryLow
        expr: patchgate_host_memory_available_bytes / patchgate_host_memory_bytes < 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The host has under 5% of its memory left. Lower `--slots`.
