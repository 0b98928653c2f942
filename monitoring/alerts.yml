# docs/operations.md says what to do about each. Gauges of drift, quality, the graph and retraining come from
# the store and are the same on every replica, so they take max; counters are each replica's own, and take sum.
groups:
  - name: serving
    rules:
      - alert: RingfenceDown
        expr: absent(up{job="ringfence"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No replica answers Prometheus.}
      - alert: RingfenceReplicaDown
        expr: up{job="ringfence"} == 0 and on () up{job="ringfence"} == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer Prometheus."}
      - alert: RingfenceNoModel
        expr: min(ringfence_model_version) == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: A replica has no model to serve.}
      - alert: RingfenceChampionNotServing
        expr: max((ringfence_champion_serving == 0) and (ringfence_model_version > 0) and (ringfence_store_up == 1))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A replica cannot follow the champion and keeps the model that it has.}
      - alert: RingfenceErrors
        expr: |
          sum by (route) (rate(ringfence_request_seconds_count{route!~"/healthz|/readyz|/metrics", status=~"5.."}[5m]))
          / sum by (route) (rate(ringfence_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} requests fail."}
      - alert: RingfenceRefusals
        expr: |
          sum by (route) (rate(ringfence_request_seconds_count{status=~"4.."}[5m]))
          / sum by (route) (rate(ringfence_request_seconds_count[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} requests are refused."}
      - alert: RingfenceSlow
        expr: |
          histogram_quantile(0.99,
            sum by (route, le) (rate(ringfence_request_seconds_bucket{route=~"/score|/transactions"}[5m]))
          ) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The slowest 1% of {{ $labels.route }} requests take over 250 ms."}
      - alert: RingfenceAuditDropped
        expr: sum(increase(ringfence_audit_dropped_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: Scores were given without an audit record.}

  - name: store
    rules:
      - alert: RingfenceStoreDown
        expr: min(ringfence_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A replica cannot read the store.}
      # A publish holds two copies of the graph, so half is already too much. The wait lets one go by.
      - alert: RingfenceStoreFilling
        expr: max(ringfence_store_fullness) > 0.45
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "Redis uses {{ $value | humanizePercentage }} of its memory, and a publish may not fit."}
      - alert: RingfenceWritesStopped
        expr: min(ringfence_newest_write_age_seconds) > 6 * 3600
        labels: {severity: warning}
        annotations: {summary: "Nothing has been written for {{ $value | humanizeDuration }}."}

  - name: model
    rules:
      - alert: RingfenceDrift
        expr: max by (window, kind) (ringfence_drift_alarm) == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.kind }}s of the last {{ $labels.window }} differ from the model's reference."}
      # With under 30 flags expected, chance alone could give such a ratio.
      - alert: RingfenceFlagRateMoved
        expr: |
          max by (window) (
            (ringfence_alert_rate / ringfence_reference_alert_rate > 3
              or ringfence_alert_rate / ringfence_reference_alert_rate < 1 / 3)
            and ringfence_drift_samples * ringfence_reference_alert_rate >= 30
          )
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The last {{ $labels.window }} had {{ $value | humanize }} times the expected flags."}
      - alert: RingfenceUnknownIds
        expr: max by (window) (ringfence_unknown_rate) > 0.05
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the ids of the last {{ $labels.window }} are not in the graph."}
      - alert: RingfencePrecisionFell
        expr: |
          max(ringfence_live_precision{days="7"}) < 0.7 * max(ringfence_live_precision{days="30"})
          and sum(max by (outcome) (ringfence_live_outcomes{days="7", outcome=~"caught|false_alarm"})) >= 50
        for: 6h
        labels: {severity: warning}
        annotations: {summary: "Precision over 7 days is down to {{ $value | humanizePercentage }}."}
      - alert: RingfenceRecallFell
        expr: |
          max(ringfence_live_recall{days="7"}) < 0.7 * max(ringfence_live_recall{days="30"})
          and sum(max by (outcome) (ringfence_live_outcomes{days="7", outcome=~"caught|missed"})) >= 50
        for: 6h
        labels: {severity: warning}
        annotations: {summary: "Recall over 7 days is down to {{ $value | humanizePercentage }}."}

  - name: retraining
    rules:
      - alert: RingfenceRetrainFailed
        expr: max(ringfence_retrain_outcome{outcome="failed"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The last retraining cycle failed.}
      - alert: RingfenceRetrainRefused
        expr: max(ringfence_retrain_outcome{outcome="refused"}) == 1
        for: 7d
        labels: {severity: warning}
        annotations: {summary: For a week the gate has refused every retrained model.}
      # A cycle that is killed, or never starts, reports no failure.
      - alert: RingfenceRetrainOverdue
        expr: min(ringfence_retrain_age_seconds) > 2 * 86400
        labels: {severity: warning}
        annotations: {summary: "No retraining cycle has succeeded for {{ $value | humanizeDuration }}."}
      - alert: RingfenceRetrainNeverRan
        expr: max(ringfence_journal_entries) > 0 unless min(ringfence_retrain_age_seconds)
        for: 2d
        labels: {severity: warning}
        annotations: {summary: The journal holds live writes and no retraining cycle has ever succeeded.}
