version: "2"

run:
  build-tags: [gpu]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      # In each rule, an allowed package is an exception to the denied prefix.
      rules:
        foundations:
          files:
            - "**/api/proto/**/*.go"
            - "**/internal/tick/*.go"
            - "**/internal/device/*.go"
            - "**/internal/dl/*.go"
            - "**/internal/field/*.go"
            - "**/internal/footprint/*.go"
            - "**/internal/state/*.go"
            - "!$test"
          list-mode: lax
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: these stand on nothing else}
        contract:
          files:
            - "**/internal/source/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/device$
            - github.com/rdcd/rdcd/internal/field$
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: the contract knows only fields and devices}
        libraries:
          files:
            - "**/internal/hip/*.go"
            - "**/internal/source/hsa/*.go"
            - "**/internal/source/hsail/*.go"
            - "**/internal/source/kfd/*.go"
            - "**/internal/source/levelzero/*.go"
            - "**/internal/module/*.go"
            - "**/internal/source/nvml/*.go"
            - "**/internal/source/rocm/*.go"
            - "**/internal/source/probe/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/device$
            - github.com/rdcd/rdcd/internal/dl$
            - github.com/rdcd/rdcd/internal/field$
            - github.com/rdcd/rdcd/internal/source$
            - github.com/rdcd/rdcd/internal/source/probe$
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: a source knows only the contract}
        engine-and-plain-sources:
          files:
            - "**/internal/source/amdgpu/*.go"
            - "**/internal/source/kmsg/*.go"
            - "**/internal/source/sim/*.go"
            - "**/internal/telemetry/*.go"
            - "**/internal/worker/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics$
            - github.com/rdcd/rdcd/internal/tick$
            - github.com/rdcd/rdcd/internal/device$
            - github.com/rdcd/rdcd/internal/field$
            - github.com/rdcd/rdcd/internal/device/pci$
            - github.com/rdcd/rdcd/internal/source$
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: these know only the contract}
        features:
          files:
            - "**/internal/rdc/powercap/*.go"
            - "**/internal/rdc/diagnose/*.go"
            - "**/internal/rdc/group/*.go"
            - "**/internal/health/*.go"
            - "**/internal/job/*.go"
            - "**/internal/rdc/policy/*.go"
            - "**/internal/topology/*.go"
            - "**/internal/workload/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/tick$
            - github.com/rdcd/rdcd/internal/device$
            - github.com/rdcd/rdcd/internal/field$
            - github.com/rdcd/rdcd/internal/rdc/group$
            - github.com/rdcd/rdcd/internal/job$
            - github.com/rdcd/rdcd/internal/device/pci$
            - github.com/rdcd/rdcd/internal/source$
            - github.com/rdcd/rdcd/internal/state$
            - github.com/rdcd/rdcd/internal/telemetry$
            - github.com/rdcd/rdcd/internal/topology$
            - github.com/rdcd/rdcd/internal/workload$
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: a feature knows no source and no protocol}
        adapters:
          files:
            - "**/internal/server/metrics/*.go"
            - "**/internal/server/grpcserver/*.go"
            - "**/internal/rdc/*.go"
            - "**/internal/server/web/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/tick$
            - github.com/rdcd/rdcd/internal/rdc/powercap$
            - github.com/rdcd/rdcd/internal/device$
            - github.com/rdcd/rdcd/internal/rdc/diagnose$
            - github.com/rdcd/rdcd/internal/field$
            - github.com/rdcd/rdcd/internal/rdc/group$
            - github.com/rdcd/rdcd/internal/health$
            - github.com/rdcd/rdcd/internal/job$
            - github.com/rdcd/rdcd/internal/rdc/policy$
            - github.com/rdcd/rdcd/internal/rdc$
            - github.com/rdcd/rdcd/internal/source$
            - github.com/rdcd/rdcd/internal/state$
            - github.com/rdcd/rdcd/internal/telemetry$
            - github.com/rdcd/rdcd/internal/topology$
            - github.com/rdcd/rdcd/internal/workload$
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: an adapter never imports a source}
        foreign-code:
          files:
            - $all
            - "!$test"
            - "!**/bench/*.go"
            - "!**/internal/dl/*.go"
            - "!**/internal/hip/*.go"
            - "!**/internal/source/hsa/*.go"
            - "!**/internal/source/hsail/*.go"
            - "!**/internal/source/levelzero/*.go"
            - "!**/internal/module/*.go"
            - "!**/internal/source/nvml/*.go"
            - "!**/internal/source/rocm/*.go"
          list-mode: lax
          deny:
            - {pkg: unsafe, desc: only dl and the packages of vendor libraries touch foreign memory}
            - {pkg: github.com/ebitengine/purego, desc: only dl and the packages of vendor libraries call foreign code}
    gocognit:
      min-complexity: 25
    misspell:
      # The prose is British; identifiers and vendors' names are not.
      ignore-rules: [catalogue]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
