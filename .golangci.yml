version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
  settings:
    depguard:
      # Imports point one way: cmd, internal and metrics -> filter -> inject -> allowlist.
      rules:
        allowlist:
          files: ["**/allowlist/*.go", "!$test"]
          deny:
            - {pkg: github.com/sandstile/sandstile, desc: allowlist is the bottom layer}
            - {pkg: os, desc: allowlist uses no disk}
            - {pkg: net/http, desc: allowlist uses no network}
        public:
          files: ["**/inject/**", "**/filter/**", "**/metrics/*.go", "!$test"]
          deny:
            - {pkg: github.com/sandstile/sandstile/internal, desc: the public packages stand alone}
        filter:
          files: ["**/inject/**", "**/filter/**", "!$test"]
          deny:
            - {pkg: database/sql, desc: the data path knows no store}
            - {pkg: github.com/prometheus, desc: the data path knows no metrics}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^((net|tls)\.(Dial|Lookup|DefaultResolver|Resolver).*|http\.(Get|Head|Post|PostForm|Default(Client|Transport)|ProxyFromEnvironment))$
          msg: there is one dialer; nothing else dials or resolves
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # The dialer with its upstream proxy, the commands' clients, verify, the relays' Unix sockets, tests and the benchmark.
      - linters: [forbidigo]
        path: ^(filter/internal/upstream/(dialer|proxy)\.go|internal/api/client/client\.go|internal/cli/(sandboxcmd/(connect|sockets)|insidecmd/network)\.go|internal/sandbox/verify/dial\.go|internal/sandbox/loopback/.*|internal/testutil/testnet/.*|e2e/bench/.*|.*_test\.go)$
      # The tests' helpers read and close bodies where this linter cannot follow.
      - linters: [bodyclose]
        path: _test\.go$
      # A deferred Close of something that was only read, or has been given up.
      - linters: [errcheck]
        source: ^\s*defer [\w.]+\.Close\(\)$

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sandstile/sandstile]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
