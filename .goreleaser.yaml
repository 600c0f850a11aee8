version: 2
project_name: sandstile

builds:
  - main: ./cmd/sandstile
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    builds_info: &by-root {owner: root, group: root, mtime: "{{ .CommitDate }}"}
    files:
      - {src: LICENSE, info: *by-root}
      - {src: "*.md", info: *by-root}
      - {src: "docs/**", info: *by-root}
      # Not deploy/compose, which needs the source and may hold its user's secrets.
      - {src: deploy/sandbox/Dockerfile, info: *by-root}
      - {src: "deploy/{grafana,kubernetes,prometheus,systemd}/**", info: *by-root}

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ incpatch .Version }}-{{ .ShortCommit }}"

changelog:
  sort: asc
  filters:
    exclude: ["^(ci|docs|e2e):"]

release:
  github: {owner: sandstile, name: sandstile}
  draft: true
  prerelease: auto
