version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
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
  settings:
    # The arrows in docs/how-it-works.md.
    depguard:
      rules:
        model:
          files: ["**/internal/model/**", "!$test"]
          list-mode: lax
          allow: [github.com/dnsprobe/dnsprobe/internal/model]
          deny:
            - {pkg: github.com/dnsprobe/dnsprobe/internal, desc: the model imports no other group}
            - {pkg: k8s.io, desc: package kube translates}
            - {pkg: sigs.k8s.io, desc: package kube translates}
        judging:
          files: ["**/internal/diagnose/**", "**/internal/report/**", "!$test"]
          deny:
            - {pkg: github.com/dnsprobe/dnsprobe/internal/collect, desc: a diagnosis and a report take only the model}
            - {pkg: github.com/dnsprobe/dnsprobe/internal/transport, desc: a diagnosis and a report take only the model}
            - {pkg: github.com/dnsprobe/dnsprobe/internal/kube, desc: a diagnosis and a report take only the model}
            - {pkg: k8s.io, desc: a diagnosis and a report take only the model}
        diagnose:
          files: ["**/internal/diagnose/**", "!$test"]
          deny:
            - {pkg: github.com/dnsprobe/dnsprobe/internal/report, desc: a report shows a diagnosis}
        transport:
          files: ["**/internal/transport/**", "!$test"]
          deny:
            - {pkg: github.com/dnsprobe/dnsprobe/internal/collect, desc: transport only carries the model}
            - {pkg: github.com/dnsprobe/dnsprobe/internal/diagnose, desc: transport only carries the model}
            - {pkg: github.com/dnsprobe/dnsprobe/internal/report, desc: transport only carries the model}
        collect:
          files: ["**/internal/collect/**", "!**/collect/agent/**", "!**/collect/metrics/**", "!$test"]
          deny:
            - {pkg: github.com/dnsprobe/dnsprobe/internal/diagnose, desc: only the agent and its metrics put groups together}
            - {pkg: github.com/dnsprobe/dnsprobe/internal/report, desc: only the agent and its metrics put groups together}
            - {pkg: github.com/dnsprobe/dnsprobe/internal/transport, desc: only the agent and its metrics put groups together}
        live:
          files: ["**/internal/live/**", "!$test"]
          deny:
            - {pkg: github.com/dnsprobe/dnsprobe/internal/collect, desc: the command gives the views their source}
            - {pkg: github.com/dnsprobe/dnsprobe/internal/transport, desc: the command gives the views their source}
        hub:
          files: ["!**/internal/hub/**", "!**/dnsprobe-hub/**", "!**/hack/**", "!$test"]
          deny:
            - {pkg: github.com/dnsprobe/dnsprobe/internal/hub, desc: SQLite stays out of the agent and the commands}
        slim:
          files: ["!**/dnsprobe-gateway/**", "!**/gateway/delegate/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go/kubernetes, desc: it links every API group; use package kube}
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
