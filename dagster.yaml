# For `dagster dev` in a checkout. `pdl1 up` writes its own.
telemetry:
  enabled: false
nux:
  enabled: false
