version: v2
modules:
  - path: api/proto
lint:
  use: [STANDARD]
  # Stock clients fix the names of package rdc.
  ignore: [api/proto/rdc]
breaking:
  use: [FILE]
