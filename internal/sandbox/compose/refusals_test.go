package compose

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// wantRefusals checks that err has one line for each pattern. In a pattern, * matches any text.
func wantRefusals(t *testing.T, err error, patterns ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("it passed; want %q", patterns)
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(patterns) {
		t.Fatalf("got %q, want %q", lines, patterns)
	}
	for i, line := range lines {
		if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(patterns[i]), `\*`, ".*")).MatchString(line) {
			t.Errorf("got %s\nwant %s", line, patterns[i])
		}
	}
}

func TestLoadRefusesKeysNotOnAllowlist(t *testing.T) {
	for _, keys := range []string{
		"privileged: true", "cap_add: [SYS_ADMIN]", "security_opt: [seccomp=unconfined]", "devices: [/dev/null]", "pid: host",
		"network_mode: container:x", "network_mode: host", "ipc: host", "userns_mode: host", "volumes_from: ['container:x']",
		"use_api_socket: true", "gpus: all", "runtime: other", "sysctls: {a: 1}", "extra_hosts: ['a:host-gateway']", "dns: 192.0.2.1",
		"provider: {type: program}", "post_start: [{command: a, privileged: true}]", "cgroup_parent: a",
	} {
		t.Run(keys, func(t *testing.T) {
			key, _, _ := strings.Cut(keys, ":")
			_, err := load(t, withService(keys))
			wantRefusals(t, err, `compose.yaml:4: service "db": `+key+": not allowed")
		})
	}
}

func TestLoadRefusesUnsafeOrInvalidFiles(t *testing.T) {
	const (
		db      = `compose.yaml:4: service "db": `
		outside = `* is outside the repository`
		link    = `* leads outside the repository through a link`
		linked  = "\n-- data -> ../outside --"
	)
	for _, test := range []struct{ file, want string }{
		// These name paths on the host.
		{withService("volumes: [/var/run/docker.sock:/var/run/docker.sock]"), db + "volumes: " + outside},
		{withService("volumes:\n      - ./a:/a\n      - {type: bind, source: ../outside, target: /b}"), `compose.yaml:6: service "db": volumes: ` + outside},
		{withService("volumes: [./data/../../outside:/a]"), db + "volumes: " + outside},
		{withService("volumes: [../repository-2:/a]"), db + "volumes: " + outside},
		{withService("volumes: [~/repository:/a]"), db + `volumes: "~/repository" is outside`},
		{withService(`volumes: ['C:\data:/a']`), db + "volumes: " + outside},
		{withService("volumes: [./data:/a]" + linked), db + "volumes: " + link},
		{withService("volumes: [./data/missing/deep:/a]" + linked), db + "volumes: " + link},
		{withService("volumes: [./data:/a]\n-- data -> ../missing --"), db + `volumes: "data" cannot be followed`},
		{withService("volumes: [./.GIT/config:/a]"), db + "volumes: * git's own files"},
		{withService("volumes: [./data:/a]\n-- data -> .git --\n-- .git/config --"), db + "volumes: * git's own files"},
		{withService("env_file: ../outside/file"), db + "env_file: " + outside},
		{withService("env_file: [{path: data/file, required: false}]" + linked), db + "env_file: " + link},
		{withService("label_file: ../outside/file"), db + "label_file: " + outside},
		{withService("label_file: [data/file]" + linked), db + "label_file: " + link},
		{withService("extends: {file: ../outside/file, service: a}"), db + "extends: " + outside},
		{withService("extends: {file: data/file, service: a}" + linked), db + "extends: " + link},
		{withService("secrets: [a]\nsecrets: {a: {file: ../outside/file}}"), `compose.yaml:5: secret "a": file: ` + outside + `*(used by service "db")`},
		{withService("configs: [a]\nconfigs: {a: {file: data/file}}" + linked), `compose.yaml:5: config "a": file: ` + link},
		{withService("\n-- .env -> ../outside/file --"), link},
		{"include: [../outside/file]", "compose.yaml:1: include: " + outside},
		{"include: [data/file]" + linked, "compose.yaml:1: include: " + link},
		{"include: [{path: a.yaml, env_file: ../outside/file}]\n-- a.yaml --", "compose.yaml:1: include: " + outside},
		{"include: [{path: a.yaml, project_directory: ../outside}]\n-- a.yaml --", "compose.yaml:1: include: " + outside},
		{"include: [a/a.yaml]\n-- a/a.yaml --\n-- a/.env -> ../../outside/file --", "compose.yaml:1: include: " + link},
		{"include: [a.yaml]\n-- a.yaml --\ninclude:\n  - ../outside/file", "a.yaml:2: include: " + outside},
		{"include: ['oci://registry.invalid/a']", "compose.yaml:1: include: * is remote"},
		{"include: ['git@git.invalid:a/b.git']", "compose.yaml:1: include: * is remote"},

		// These hide a refused value behind a variable, an anchor or another file.
		{withService("privileged: ${P}\n-- .env --\nP=true"), db + "privileged: not allowed"},
		{withService("volumes: ['${D:-../outside}:/a']"), db + "volumes: " + outside},
		{"x-a: &a\n  pid: host\n" + withService("<<: [*a]"), `compose.yaml:2: service "db": pid: not allowed`},
		{withService("extends: {file: b/b.yaml, service: b}\n-- b/b.yaml --\nservices:\n  b:\n    pid: host"), `b/b.yaml:3: service "db": pid: not allowed`},
		{"include: [b.yaml]\n-- b.yaml --\n" + withService("pid: host"), `b.yaml:4: service "db": pid: not allowed`},
		{withService("") + "---\n" + withService("pid: host"), `compose.yaml:9: service "db": pid: not allowed`},
		{withService("deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}"), db + "deploy.resources.reservations: no service"},

		// These name resources that exist outside the sandbox.
		{withService("volumes: [data:/a]\nvolumes:\n  data:\n    external: true"), `compose.yaml:7: volume "data": external: not allowed*(used by service "db")`},
		{withService("volumes: [data:/a]\nvolumes: {data: {driver: local, driver_opts: {o: bind, device: /a}}}"), `compose.yaml:5: volume "data": driver_opts: not allowed`},
		{withService("networks: [n]\nnetworks: {n: {external: true}}"), `compose.yaml:5: network "n": external: not allowed`},
		{withService("\nnetworks: {default: {external: {name: a}}}"), `compose.yaml:5: network "default": external: not allowed`},
		{withService("secrets: [s]\nsecrets: {s: {external: true}}"), `compose.yaml:5: secret "s": external: not allowed`},
		{withService("volumes: [{type: image, source: a, target: /a}]"), db + `volumes: the type "image"`},
		{withService("volumes: [{type: volume, target: /a, volume: {subpath: b}}]"), db + "volumes: subpath"},

		// These values would be unsafe on the engine's command line.
		{"services:\n  -v: {image: a}", `compose.yaml:2: service "-v": name: "-v" cannot be used`},
		{"services:\n  a: {image: --privileged}", `compose.yaml:2: service "a": image: "--privileged" is no image`},
		{withService("user: -u"), db + `user: "-u" cannot be used`},
		{withService(`hostname: "a\n"`), db + `hostname: "a\n" cannot be used`},
		{withService("working_dir: -w"), db + `working_dir: "-w" cannot be used`},
		{withService("networks: {default: {aliases: ['a,*']}}"), db + `networks.default.aliases: "a,*" cannot be used`},
		{withService("environment: [-e=1]"), db + `environment: "-e" cannot be used`},
		{withService(`environment: {A: "\0"}`), db + "environment.A: it holds a NUL"},
		{withService(`command: ["\0"]`), db + "command: it holds a NUL"},
		{withService("entrypoint: --help"), db + `entrypoint: "--help" is no program`},
		{withService("volumes: ['/a,source=b']"), db + `volumes: "/a,source=b" cannot be used`},
		{withService(`tmpfs: ['/a"']`), db + `tmpfs: "/a\"" cannot be used`},
		{withService("volumes: ['./a:/a/..']"), db + `volumes: "/" cannot be used`},

		// These are ordinary mistakes.
		{"", "the Compose file has no services"},
		{"- a", "compose.yaml: this is no Compose file"},
		{"services:\n\tdb: {}", "compose.yaml: *line 2"},
		{"services: &a {db: *a}", "compose.yaml: *contains itself"},
		{"db:\n  image: a", `compose.yaml:1: "db" is not allowed at the top`},
		{"services: [a]", `compose.yaml:1: "services" must be a mapping`},
		{"services:\n  db: {user: a}", `compose.yaml:2: service "db": image: it is missing`},
		{withService("privilegd: true"), db + "*privilegd is no key of Compose"},
		{withService("ports: ['a:b']"), db + "ports: Invalid containerPort"},
		{withService("ports: 5432"), db + "*ports must be"},
		{withService("user: ${U:?}"), db + "*required variable U*.env file"},
		{withService("env_file: missing.env"), db + "env_file: *missing.env"},
		{withService("volumes: [data:/a]"), db + `volumes: "data" is not declared`},
		{withService("tmpfs: /a\n    volumes: [/a]"), db + `tmpfs: "/a" is mounted twice`},
		{withService("secrets: [s]\nsecrets: {s: {environment: S}}"), `compose.yaml:5: secret "s": environment: the variable "S" is not set`},
		{withService("secrets: [s]\nsecrets: {s: {file: missing}}"), `compose.yaml:5: secret "s": file: *missing`},
		{withService("healthcheck: {test: [pg_isready, -q]}"), db + "healthcheck.test: start it with CMD"},
		{withService("extends: db"), db + "extends: it goes round in a circle"},
		{withService("extends: other"), db + `extends: there is no service "other"`},
		{withService("depends_on: [other]"), db + `depends_on.other: there is no service "other"`},
		{withService("depends_on: [z]\n  z: {image: a, links: [db]}"), `compose.yaml:5: service "z": links: it and "db" wait for each other`},
		{withService("depends_on: {z: {condition: service_healthy}}\n  z: {image: a, healthcheck: {disable: true}}"), db + "depends_on.z: *never gets healthy"},
		{withService("ports: [{published: 70000, target: 1}]"), db + `ports: "70000:1" is no pair of ports`},
		{withService("ports: ['1:2']\n  z: {image: a, ports: ['1:3']}"), `compose.yaml:5: service "z": ports: service "db" publishes port 1 already`},
	} {
		t.Run(test.want, func(t *testing.T) {
			_, err := load(t, test.file)
			wantRefusals(t, err, test.want)
		})
	}
}

func TestLoadReportsEveryRefusal(t *testing.T) {
	_, err := load(t, withService("privileged: true\n    pid: host\n  z:\n    image: a\n    user: ${UID}:1"))
	wantRefusals(t, err,
		`compose.yaml:5: service "db": pid`,
		`compose.yaml:4: service "db": privileged`,
		`compose.yaml:8: service "z": user`,
		`compose.yaml:6: service "z": the variable UID is not set`)
}

func TestLoadRefusesFileOutsideRepository(t *testing.T) {
	repository := newRepository(t, "-- link.yaml -> ../outside/file --")
	for _, file := range []string{"link.yaml", "../outside/file"} {
		_, err := Load(t.Context(), []string{filepath.Join(repository, file)}, repository, nil)
		wantRefusals(t, err, "* outside the repository")
	}
}
