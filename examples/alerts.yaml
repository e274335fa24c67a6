# Prometheus alert rules for gmtctr serve. They expect the scrape job to be named gmtctr.
# The thresholds are starting points: set them from a usual week of your own traffic.
groups:
  - name: gmtctr
    rules:
      - record: gmtctr:calibration:ratio_rate6h
        expr: >
          sum(rate(gmtctr_live_expected_positives_total[6h]))
          / sum(rate(gmtctr_live_positives_total[6h]))
      - record: gmtctr:log_loss:mean_rate6h
        expr: >
          (sum(rate(gmtctr_live_loss_total[6h])) - sum(rate(gmtctr_live_loss_undone_total[6h])))
          / sum(rate(gmtctr_live_impressions_total[6h]))
      - record: gmtctr:score:mean_rate30m
        expr: sum(rate(gmtctr_score_sum[30m])) / sum(rate(gmtctr_score_count[30m]))

      - alert: GmtctrDown
        expr: up{job="gmtctr"} == 0
        for: 2m
        annotations: {summary: The server does not answer.}
      - alert: GmtctrStoreDown
        expr: gmtctr_store_down == 1
        for: 1m
        annotations: {summary: Events are refused. Scoring goes on without them.}
      - alert: GmtctrFailing
        expr: >
          sum by (instance) (rate(gmtctr_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
          / sum by (instance) (rate(gmtctr_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 5m
        annotations: {summary: Over 1% of requests fail.}
      - alert: GmtctrSlowRankings
        expr: >
          histogram_quantile(0.99,
            sum by (instance, le) (rate(gmtctr_request_seconds_bucket{route="/v1/rank"}[5m]))) > 0.1
        for: 10m
        annotations: {summary: Over 1% of rankings take more than 100 ms.}
      - alert: GmtctrReloadRefused
        expr: increase(gmtctr_reloads_total{result="refused"}[1h]) > 0
        annotations: {summary: A new run was refused. The log has the cause.}
      - alert: GmtctrLagging
        expr: gmtctr_store_lag_events > 10000
        for: 10m
        annotations: {summary: The server cannot keep up with the event store.}
      - alert: GmtctrNoEvents
        expr: gmtctr_newest_event_age_seconds > 1800
        for: 5m
        annotations: {summary: No event is newer than half an hour.}
      - alert: GmtctrUnknownIds
        expr: >
          sum by (kind) (rate(gmtctr_unknown_rows_total[30m]))
          / scalar(sum(rate(gmtctr_scored_rows_total[30m]))) > 0.5
        for: 15m
        annotations: {summary: Most rows have an ID that the run does not know. Check its spelling.}
      - alert: GmtctrScoresShifted
        expr: abs(ln(gmtctr:score:mean_rate30m / gmtctr:score:mean_rate30m offset 1d)) > 0.405  # a factor of 1.5
        for: 30m
        annotations: {summary: The mean score is far from that of this time yesterday.}
      - alert: GmtctrMiscalibrated
        expr: >
          abs(ln(gmtctr:calibration:ratio_rate6h)) > 0.223  # a factor of 1.25
          and sum(increase(gmtctr_live_expected_positives_total[6h])) > 200
        for: 1h
        annotations: {summary: The scores and the positives that followed are over 25% apart.}
      - alert: GmtctrLossRose
        expr: >
          gmtctr:log_loss:mean_rate6h > 1.1 * (gmtctr:log_loss:mean_rate6h offset 1d)
          and sum(increase(gmtctr_live_positives_total[6h])) > 1000
        for: 1h
        annotations: {summary: The log loss is over 10% above that of this time yesterday.}
