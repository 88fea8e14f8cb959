version: v2
modules:
  - path: api/proto
lint:
  use: [STANDARD]
  # Clients that exist fix the names of these.
  ignore: [api/proto/rdc, api/proto/metricssvc]
breaking:
  use: [FILE]
