version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  exclusions:
    # Closing what was only read, and printing to a terminal.
    presets: [std-error-handling]
    rules:
      # Grafana before 12 loads only the first dashboard schema.
      - path: dashboards/gen/
        linters: [staticcheck]
        text: Prefer using dashboardv2
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/dnsprobe/dnsprobe]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
