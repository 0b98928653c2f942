# promtool test rules monitoring/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a healthy system, with a blip of each kind, raises nothing
    interval: 5m
    input_series:
      - {series: 'up{job="ringfence", instance="a"}', values: 1x20}
      - {series: 'up{job="ringfence", instance="b"}', values: 1x18 0 0}
      - {series: 'ringfence_model_version{instance="a"}', values: 3x20}
      - {series: 'ringfence_model_version{instance="b"}', values: 3x18 0 0}
      - {series: 'ringfence_champion_serving{instance="a"}', values: 1x18 0 0}
      - {series: 'ringfence_store_up{instance="a"}', values: 1x20}
      - {series: 'ringfence_audit_dropped_total', values: 7x20}
      - {series: 'ringfence_newest_write_age_seconds', values: 3600x20}
      - {series: 'ringfence_drift_alarm{window="1h", kind="score"}', values: 0x16 1x3}
      - {series: 'ringfence_drift_samples{window="1h"}', values: 10000x20}
      - {series: 'ringfence_alert_rate{window="1h"}', values: 0.02x20}
      - {series: 'ringfence_reference_alert_rate{window="1h"}', values: 0.01x20}
      - {series: 'ringfence_unknown_rate{window="1h"}', values: 0.01x20}
      - {series: 'ringfence_retrain_outcome{outcome="failed"}', values: 0x18 1 1}
      - {series: 'ringfence_retrain_outcome{outcome="refused"}', values: 1x18 0 0}
      - {series: 'ringfence_retrain_age_seconds', values: 90000x20}
      - {series: 'ringfence_journal_entries', values: 500x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 100m, exp_samples: []}
      - expr: count(ALERTS{alertstate="pending"})
        eval_time: 100m
        exp_samples: [{labels: "{}", value: 5}]

  - name: one replica goes, then the other, then their name no longer resolves
    interval: 5m
    input_series:
      - {series: 'up{job="ringfence", instance="a"}', values: 1x4 0x2 stale}
      - {series: 'up{job="ringfence", instance="b"}', values: 0x7 stale}
    alert_rule_test:
      - {eval_time: 15m, alertname: RingfenceDown}
      - eval_time: 15m
        alertname: RingfenceReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: ringfence, instance: b}
            exp_annotations: {summary: b does not answer Prometheus.}
      - {eval_time: 35m, alertname: RingfenceReplicaDown}
      - eval_time: 35m
        alertname: RingfenceDown
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica answers Prometheus.}
      - {eval_time: 60m, alertname: RingfenceDown, exp_alerts: *down}

  - name: a store that is down is not also blamed on the champion
    interval: 5m
    input_series:
      - {series: 'ringfence_store_up{instance="a"}', values: 0x3 1x3}
      - {series: 'ringfence_champion_serving{instance="a"}', values: 0x7}
      - {series: 'ringfence_model_version{instance="a"}', values: 3x7}
      - {series: 'ringfence_store_up{instance="b"}', values: 1x7}
      - {series: 'ringfence_champion_serving{instance="b"}', values: 0x7}
      - {series: 'ringfence_model_version{instance="b"}', values: 0x7}
    alert_rule_test:
      - eval_time: 15m
        alertname: RingfenceStoreDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A replica cannot read the store.}
      - eval_time: 15m
        alertname: RingfenceNoModel
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A replica has no model to serve.}
      - {eval_time: 15m, alertname: RingfenceChampionNotServing}
      - eval_time: 35m
        alertname: RingfenceChampionNotServing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A replica cannot follow the champion and keeps the model that it has.}

  - name: Redis may fill up for the length of a publish, but not stay so
    interval: 5m
    input_series:
      - {series: 'ringfence_store_fullness', values: 0.8x12 0.4x12 0.5x30}
    alert_rule_test:
      - {eval_time: 1h, alertname: RingfenceStoreFilling}
      - {eval_time: 3h, alertname: RingfenceStoreFilling}
      - eval_time: 4h30m
        alertname: RingfenceStoreFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Redis uses 50% of its memory, and a publish may not fit."}

  - name: a busy route does not hide a quiet one's failures, and probes do not count
    interval: 1m
    input_series:
      - {series: 'ringfence_request_seconds_count{route="/score", status="200"}', values: 0+100000x30}
      - {series: 'ringfence_request_seconds_count{route="/score", status="503"}', values: 0+10x30}
      - {series: 'ringfence_request_seconds_count{route="/score", status="422"}', values: 0+10x30}
      - {series: 'ringfence_request_seconds_count{route="/labels", status="200"}', values: 0+7x30}
      - {series: 'ringfence_request_seconds_count{route="/labels", status="503"}', values: 0+1x30}
      - {series: 'ringfence_request_seconds_count{route="/labels", status="422"}', values: 0+2x30}
      - {series: 'ringfence_request_seconds_count{route="/readyz", status="503"}', values: 0+12x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: RingfenceErrors
        exp_alerts:
          - exp_labels: {severity: critical, route: /labels}
            exp_annotations: {summary: 10% of /labels requests fail.}
      - eval_time: 30m
        alertname: RingfenceRefusals
        exp_alerts:
          - exp_labels: {severity: warning, route: /labels}
            exp_annotations: {summary: 20% of /labels requests are refused.}

  - name: a slow route, lost audit records and stopped writes
    interval: 1m
    input_series:
      - {series: 'ringfence_request_seconds_bucket{route="/score", le="0.25"}', values: 0+995x30}
      - {series: 'ringfence_request_seconds_bucket{route="/transactions", le="0.25"}', values: 0+980x30}
      - {series: 'ringfence_request_seconds_bucket{route="/score", le="0.5"}', values: 0+1000x30}
      - {series: 'ringfence_request_seconds_bucket{route="/transactions", le="0.5"}', values: 0+1000x30}
      - {series: 'ringfence_request_seconds_bucket{route="/score", le="+Inf"}', values: 0+1000x30}
      - {series: 'ringfence_request_seconds_bucket{route="/transactions", le="+Inf"}', values: 0+1000x30}
      - {series: 'ringfence_audit_dropped_total', values: 0x10 3x20}
      - {series: 'ringfence_newest_write_age_seconds', values: 21600+60x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: RingfenceSlow
        exp_alerts:
          - exp_labels: {severity: warning, route: /transactions}
            exp_annotations: {summary: The slowest 1% of /transactions requests take over 250 ms.}
      - eval_time: 30m
        alertname: RingfenceAuditDropped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Scores were given without an audit record.}
      - eval_time: 30m
        alertname: RingfenceWritesStopped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Nothing has been written for 6h 30m 0s.}

  - name: drift alerts once for all replicas, and a flag rate needs enough samples
    interval: 5m
    input_series:
      - {series: 'ringfence_drift_alarm{instance="a", window="1h", kind="feature"}', values: 1x9}
      - {series: 'ringfence_drift_alarm{instance="b", window="1h", kind="feature"}', values: 1x9}
      - {series: 'ringfence_drift_alarm{instance="a", window="1h", kind="score"}', values: 0x9}
      - {series: 'ringfence_unknown_rate{window="1h"}', values: 0.2x9}
      - {series: 'ringfence_alert_rate{window="1h"}', values: 0x9}
      - {series: 'ringfence_alert_rate{window="6h"}', values: 0x9}
      - {series: 'ringfence_alert_rate{window="24h"}', values: 0.05x9}
      - {series: 'ringfence_reference_alert_rate{window="1h"}', values: 0.01x9}
      - {series: 'ringfence_reference_alert_rate{window="6h"}', values: 0.01x9}
      - {series: 'ringfence_reference_alert_rate{window="24h"}', values: 0.01x9}
      - {series: 'ringfence_drift_samples{window="1h"}', values: 1000x9}
      - {series: 'ringfence_drift_samples{window="6h"}', values: 6000x9}
      - {series: 'ringfence_drift_samples{window="24h"}', values: 24000x9}
    alert_rule_test:
      - eval_time: 30m
        alertname: RingfenceDrift
        exp_alerts:
          - exp_labels: {severity: warning, window: 1h, kind: feature}
            exp_annotations: {summary: The features of the last 1h differ from the model's reference.}
      - eval_time: 30m
        alertname: RingfenceUnknownIds
        exp_alerts:
          - exp_labels: {severity: warning, window: 1h}
            exp_annotations: {summary: 20% of the ids of the last 1h are not in the graph.}
      - eval_time: 30m
        alertname: RingfenceFlagRateMoved
        exp_alerts:
          - exp_labels: {severity: warning, window: 6h}
            exp_annotations: {summary: The last 6h had 0 times the expected flags.}
          - exp_labels: {severity: warning, window: 24h}
            exp_annotations: {summary: The last 24h had 5 times the expected flags.}

  - name: quality alerts wait for 50 outcomes, counted once over the replicas
    interval: 5m
    input_series:
      - {series: 'ringfence_live_precision{days="7"}', values: 0.5x200}
      - {series: 'ringfence_live_precision{days="30"}', values: 0.8x200}
      - {series: 'ringfence_live_recall{days="7"}', values: 0.4x200}
      - {series: 'ringfence_live_recall{days="30"}', values: 0.8x200}
      - {series: 'ringfence_live_outcomes{instance="a", days="7", outcome="caught"}', values: 16x100 40x100}
      - {series: 'ringfence_live_outcomes{instance="b", days="7", outcome="caught"}', values: 16x100 40x100}
      - {series: 'ringfence_live_outcomes{instance="a", days="7", outcome="false_alarm"}', values: 18x100 40x100}
      - {series: 'ringfence_live_outcomes{instance="a", days="7", outcome="missed"}', values: 24x100 60x100}
    alert_rule_test:
      - {eval_time: 8h, alertname: RingfencePrecisionFell}
      - {eval_time: 8h, alertname: RingfenceRecallFell}
      - eval_time: 16h
        alertname: RingfencePrecisionFell
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Precision over 7 days is down to 50%.}
      - eval_time: 16h
        alertname: RingfenceRecallFell
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Recall over 7 days is down to 40%.}

  - name: retraining that never ran, then stops
    interval: 5m
    input_series:
      - {series: 'ringfence_journal_entries', values: 1+1x1300}
      - {series: 'ringfence_retrain_age_seconds', values: _x600 0+300x700}
    alert_rule_test:
      - eval_time: 49h
        alertname: RingfenceRetrainNeverRan
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The journal holds live writes and no retraining cycle has ever succeeded.}
      - {eval_time: 51h, alertname: RingfenceRetrainNeverRan}
      - {eval_time: 97h, alertname: RingfenceRetrainOverdue}
      - eval_time: 99h
        alertname: RingfenceRetrainOverdue
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No retraining cycle has succeeded for 2d 1h 0m 0s.}

  - name: retraining that fails, then is refused for a week
    interval: 5m
    input_series:
      - {series: 'ringfence_retrain_outcome{outcome="failed"}', values: 1x11 0x2100}
      - {series: 'ringfence_retrain_outcome{outcome="refused"}', values: 0x11 1x2100}
    alert_rule_test:
      - eval_time: 15m
        alertname: RingfenceRetrainFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The last retraining cycle failed.}
      - {eval_time: 6d, alertname: RingfenceRetrainFailed}
      - {eval_time: 6d, alertname: RingfenceRetrainRefused}
      - eval_time: 7d1h
        alertname: RingfenceRetrainRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: For a week the gate has refused every retrained model.}
