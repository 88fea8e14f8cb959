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
          files: ["**/api/proto/**", "**/internal/device/**", "**/internal/dl/**", "**/internal/field/**", "**/internal/state/**", "**/internal/sysfs/**", "**/internal/tick/**", "!**/internal/**/*test/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/device$
            - github.com/rdcd/rdcd/internal/sysfs
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: a foundation imports no layer above it}
        sources:
          files: ["**/internal/source/**", "**/internal/hip/**", "**/internal/module/**", "!**/internal/**/*test/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/device
            - github.com/rdcd/rdcd/internal/field
            - github.com/rdcd/rdcd/internal/limit
            - github.com/rdcd/rdcd/internal/sysfs
            - github.com/rdcd/rdcd/internal/tick
            - github.com/rdcd/rdcd/internal/dl
            - github.com/rdcd/rdcd/internal/source
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: a source knows only the foundations and the contract}
        engine:
          files: ["**/internal/telemetry/**", "**/internal/worker/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/device
            - github.com/rdcd/rdcd/internal/field
            - github.com/rdcd/rdcd/internal/limit
            - github.com/rdcd/rdcd/internal/sysfs
            - github.com/rdcd/rdcd/internal/tick
            - github.com/rdcd/rdcd/internal/source$
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: the engine knows no source by name}
        conclusions:
          files: ["**/internal/diag/**", "**/internal/health/**", "**/internal/job/**", "**/internal/topology/**", "**/internal/workload/**", "!**/internal/**/*test/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/rdcd/rdcd/internal/device
            - github.com/rdcd/rdcd/internal/field
            - github.com/rdcd/rdcd/internal/limit
            - github.com/rdcd/rdcd/internal/sysfs
            - github.com/rdcd/rdcd/internal/tick
            - github.com/rdcd/rdcd/internal/diag
            - github.com/rdcd/rdcd/internal/job
            - github.com/rdcd/rdcd/internal/source$
            - github.com/rdcd/rdcd/internal/state
            - github.com/rdcd/rdcd/internal/telemetry
            - github.com/rdcd/rdcd/internal/topology
            - github.com/rdcd/rdcd/internal/workload
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/, desc: these know no source and no protocol}
        servers:
          files: ["**/internal/rdc/**", "**/internal/server/**", "!**/internal/**/*test/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/source/, desc: a server knows no source by name}
            - {pkg: github.com/rdcd/rdcd/internal/hip, desc: a server knows no source by name}
            - {pkg: github.com/rdcd/rdcd/internal/module, desc: a server knows no source by name}
            - {pkg: github.com/rdcd/rdcd/internal/dl, desc: a server knows no source by name}
            - {pkg: github.com/rdcd/rdcd/internal/worker, desc: a server knows no source by name}
            - {pkg: github.com/rdcd/rdcd/internal/daemon, desc: a server knows no source by name}
            - {pkg: github.com/rdcd/rdcd/internal/cli$, desc: a server knows no source by name}
        clients:
          files: ["**/internal/cli/**", "**/internal/client/**", "**/internal/top/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/rdcd/rdcd/internal/server, desc: a client imports no server}
            - {pkg: github.com/rdcd/rdcd/internal/rdc, desc: a client imports no server}
            - {pkg: github.com/rdcd/rdcd/internal/daemon, desc: a client imports no server}
        foreign-code:
          files: [$all, "!$test", "!**/bench/**", "!**/internal/dl/**", "!**/internal/hip/**", "!**/internal/module/**", "!**/internal/source/*/**"]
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
