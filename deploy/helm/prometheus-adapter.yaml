# Values for the prometheus-adapter chart. They give the autoscaler each pod's mean queue time, in
# microseconds, at its slowest step.
rules:
  custom:
    - seriesQuery: nv_inference_queue_duration_us{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      name: { as: nv_inference_queue_duration_us }
      metricsQuery: >-
        max by (<<.GroupBy>>) (
          increase(nv_inference_queue_duration_us{<<.LabelMatchers>>}[1m])
          / clamp_min(increase(nv_inference_request_success{<<.LabelMatchers>>}[1m]), 1)
        )
