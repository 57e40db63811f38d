version: "2"

run:
  build-tags: [lab]
  allow-parallel-runners: true
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Imports point down, as docs/architecture.md draws them.
    depguard:
      rules:
        controller:
          files: ["**/internal/controller/*.go", "!$test"]
          deny:
            - pkg: github.com/runnerctl/runnerctl/cmd
            - pkg: github.com/runnerctl/runnerctl/internal/cli
            - pkg: github.com/runnerctl/runnerctl/internal/pool
            - pkg: github.com/aws
        commands:
          files: ["**/provision/*.go", "**/reconcile/*.go", "!$test"]
          deny:
            - pkg: github.com/runnerctl/runnerctl/cmd
            - pkg: github.com/runnerctl/runnerctl/internal/cli
            - pkg: github.com/runnerctl/runnerctl/internal/controller
            - pkg: github.com/runnerctl/runnerctl/internal/why
            - pkg: github.com/runnerctl/runnerctl/provision$
            - pkg: github.com/runnerctl/runnerctl/reconcile
            - pkg: github.com/aws
        launch:
          files: ["**/internal/launch/*.go", "**/internal/retry/*.go", "!$test"]
          deny:
            - pkg: github.com/runnerctl/runnerctl/cmd
            - pkg: github.com/runnerctl/runnerctl/internal/cli
            - pkg: github.com/runnerctl/runnerctl/internal/controller
            - pkg: github.com/runnerctl/runnerctl/internal/why
            - pkg: github.com/runnerctl/runnerctl/provision$
            - pkg: github.com/runnerctl/runnerctl/reconcile
            - pkg: github.com/runnerctl/runnerctl/terraform
            - pkg: github.com/aws
        history:
          files: ["**/internal/history/*.go", "**/internal/ledger/*.go", "**/internal/budget/*.go", "!$test"]
          deny:
            - pkg: github.com/runnerctl/runnerctl/cmd
            - pkg: github.com/runnerctl/runnerctl/internal/cli
            - pkg: github.com/runnerctl/runnerctl/internal/controller
            - pkg: github.com/runnerctl/runnerctl/internal/why
            - pkg: github.com/runnerctl/runnerctl/provision$
            - pkg: github.com/runnerctl/runnerctl/reconcile
            - pkg: github.com/runnerctl/runnerctl/internal/launch
            - pkg: github.com/runnerctl/runnerctl/internal/retry
        ending:
          files: ["**/internal/ending/*.go", "!$test"]
          deny:
            - pkg: github.com/runnerctl/runnerctl/cmd
            - pkg: github.com/runnerctl/runnerctl/internal/cli
            - pkg: github.com/runnerctl/runnerctl/internal/controller
            - pkg: github.com/runnerctl/runnerctl/internal/why
            - pkg: github.com/runnerctl/runnerctl/provision$
            - pkg: github.com/runnerctl/runnerctl/reconcile
            - pkg: github.com/runnerctl/runnerctl/internal/launch
            - pkg: github.com/runnerctl/runnerctl/internal/retry
            - pkg: github.com/runnerctl/runnerctl/internal/history
            - pkg: github.com/runnerctl/runnerctl/internal/ledger
            - pkg: github.com/runnerctl/runnerctl/terraform
            - pkg: github.com/aws
        evidence:
          files: ["**/internal/evidence/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/runnerctl/runnerctl/cloud$, github.com/runnerctl/runnerctl/internal/pace, github.com/runnerctl/runnerctl/runner]
          deny:
            - pkg: github.com/runnerctl/runnerctl
            - pkg: github.com/aws
        clients:
          files: ["**/cloud/ec2/*.go", "**/runner/*.go", "**/terraform/*.go", "**/internal/guest/*.go", "**/internal/input/*.go", "**/internal/report/*.go", "!$test"]
          deny:
            - pkg: github.com/runnerctl/runnerctl/cmd
            - pkg: github.com/runnerctl/runnerctl/internal/cli
            - pkg: github.com/runnerctl/runnerctl/internal/controller
            - pkg: github.com/runnerctl/runnerctl/internal/why
            - pkg: github.com/runnerctl/runnerctl/provision$
            - pkg: github.com/runnerctl/runnerctl/reconcile
            - pkg: github.com/runnerctl/runnerctl/internal/launch
            - pkg: github.com/runnerctl/runnerctl/internal/retry
            - pkg: github.com/runnerctl/runnerctl/internal/history
            - pkg: github.com/runnerctl/runnerctl/internal/ledger
            - pkg: github.com/runnerctl/runnerctl/internal/ending
            - pkg: github.com/runnerctl/runnerctl/internal/evidence
        model:
          files: ["**/cloud/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/runnerctl/runnerctl/internal/input, github.com/runnerctl/runnerctl/runner]
          deny:
            - pkg: github.com/runnerctl/runnerctl
            - pkg: github.com/aws
        pool:
          files: ["**/internal/pool/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/runnerctl/runnerctl/internal/input, github.com/runnerctl/runnerctl/internal/report]
          deny:
            - pkg: github.com/runnerctl/runnerctl
        scaleset:
          files: ["**/internal/scaleset/*.go", "!$test"]
          deny:
            - pkg: github.com/runnerctl/runnerctl
    forbidigo:
      forbid:
        - pattern: \.(Terminate|TerminateInstances|Destroy)$
          msg: only internal/ending ends a machine
    misspell:
      locale: ""
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: ^(internal/ending/retire\.go|cloud/ec2/(change|permission)\.go|internal/sandbox/|test/)|_test\.go$
      - linters: [forbidigo] # the name of a permission, which doctor tries as a dry run
        text: ec2\.TerminateInstances

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
