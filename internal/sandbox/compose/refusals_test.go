package compose

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// wantRefusals wants one line for each pattern, in which * stands for any text.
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

func TestKeysThatAreNotAllowed(t *testing.T) {
	for _, keys := range []string{
		"privileged: true", "cap_add: [SYS_ADMIN]", "security_opt: [seccomp=unconfined]", "devices: [/dev/null]", "pid: host",
		"network_mode: container:x", "network_mode: host", "ipc: host", "userns_mode: host", "volumes_from: ['container:x']",
		"use_api_socket: true", "gpus: all", "runtime: other", "sysctls: {a: 1}", "extra_hosts: ['a:host-gateway']", "dns: 192.0.2.1",
		"provider: {type: program}", "post_start: [{command: a, privileged: true}]", "cgroup_parent: a",
	} {
		t.Run(keys, func(t *testing.T) {
			key, _, _ := strings.Cut(keys, ":")
			_, err := load(t, service(keys))
			wantRefusals(t, err, `compose.yaml:4: service "db": `+key+": not allowed")
		})
	}
}

func TestRefusals(t *testing.T) {
	const (
		db      = `compose.yaml:4: service "db": `
		outside = `* is outside the repository`
		link    = `* leads outside the repository through a link`
		linked  = "\n-- data -> ../outside --"
	)
	for _, test := range []struct{ file, want string }{
		// Paths of the host.
		{service("volumes: [/var/run/docker.sock:/var/run/docker.sock]"), db + "volumes: " + outside},
		{service("volumes:\n      - ./a:/a\n      - {type: bind, source: ../outside, target: /b}"), `compose.yaml:6: service "db": volumes: ` + outside},
		{service("volumes: [./data/../../outside:/a]"), db + "volumes: " + outside},
		{service("volumes: [../repository-2:/a]"), db + "volumes: " + outside},
		{service("volumes: [~/repository:/a]"), db + `volumes: "~/repository" is outside`},
		{service(`volumes: ['C:\data:/a']`), db + "volumes: " + outside},
		{service("volumes: [./data:/a]" + linked), db + "volumes: " + link},
		{service("volumes: [./data/missing/deep:/a]" + linked), db + "volumes: " + link},
		{service("volumes: [./data:/a]\n-- data -> ../missing --"), db + `volumes: "data" cannot be followed`},
		{service("volumes: [./.GIT/config:/a]"), db + "volumes: * git's own files"},
		{service("volumes: [./data:/a]\n-- data -> .git --\n-- .git/config --"), db + "volumes: * git's own files"},
		{service("env_file: ../outside/file"), db + "env_file: " + outside},
		{service("env_file: [{path: data/file, required: false}]" + linked), db + "env_file: " + link},
		{service("label_file: ../outside/file"), db + "label_file: " + outside},
		{service("label_file: [data/file]" + linked), db + "label_file: " + link},
		{service("extends: {file: ../outside/file, service: a}"), db + "extends: " + outside},
		{service("extends: {file: data/file, service: a}" + linked), db + "extends: " + link},
		{service("secrets: [a]\nsecrets: {a: {file: ../outside/file}}"), `compose.yaml:5: secret "a": file: ` + outside + `*(used by service "db")`},
		{service("configs: [a]\nconfigs: {a: {file: data/file}}" + linked), `compose.yaml:5: config "a": file: ` + link},
		{service("\n-- .env -> ../outside/file --"), link},
		{"include: [../outside/file]", "compose.yaml:1: include: " + outside},
		{"include: [data/file]" + linked, "compose.yaml:1: include: " + link},
		{"include: [{path: a.yaml, env_file: ../outside/file}]\n-- a.yaml --", "compose.yaml:1: include: " + outside},
		{"include: [{path: a.yaml, project_directory: ../outside}]\n-- a.yaml --", "compose.yaml:1: include: " + outside},
		{"include: [a/a.yaml]\n-- a/a.yaml --\n-- a/.env -> ../../outside/file --", "compose.yaml:1: include: " + link},
		{"include: [a.yaml]\n-- a.yaml --\ninclude:\n  - ../outside/file", "a.yaml:2: include: " + outside},
		{"include: ['oci://registry.invalid/a']", "compose.yaml:1: include: * is remote"},
		{"include: ['git@git.invalid:a/b.git']", "compose.yaml:1: include: * is remote"},

		// Hidden ones.
		{service("privileged: ${P}\n-- .env --\nP=true"), db + "privileged: not allowed"},
		{service("volumes: ['${D:-../outside}:/a']"), db + "volumes: " + outside},
		{"x-a: &a\n  pid: host\n" + service("<<: [*a]"), `compose.yaml:2: service "db": pid: not allowed`},
		{service("extends: {file: b/b.yaml, service: b}\n-- b/b.yaml --\nservices:\n  b:\n    pid: host"), `b/b.yaml:3: service "db": pid: not allowed`},
		{"include: [b.yaml]\n-- b.yaml --\n" + service("pid: host"), `b.yaml:4: service "db": pid: not allowed`},
		{service("") + "---\n" + service("pid: host"), `compose.yaml:9: service "db": pid: not allowed`},
		{service("deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}"), db + "deploy.resources.reservations: no service"},

		// What exists outside the sandbox.
		{service("volumes: [data:/a]\nvolumes:\n  data:\n    external: true"), `compose.yaml:7: volume "data": external: not allowed*(used by service "db")`},
		{service("volumes: [data:/a]\nvolumes: {data: {driver: local, driver_opts: {o: bind, device: /a}}}"), `compose.yaml:5: volume "data": driver_opts: not allowed`},
		{service("networks: [n]\nnetworks: {n: {external: true}}"), `compose.yaml:5: network "n": external: not allowed`},
		{service("\nnetworks: {default: {external: {name: a}}}"), `compose.yaml:5: network "default": external: not allowed`},
		{service("secrets: [s]\nsecrets: {s: {external: true}}"), `compose.yaml:5: secret "s": external: not allowed`},
		{service("volumes: [{type: image, source: a, target: /a}]"), db + `volumes: the type "image"`},
		{service("volumes: [{type: volume, target: /a, volume: {subpath: b}}]"), db + "volumes: subpath"},

		// Words for a command line.
		{"services:\n  -v: {image: a}", `compose.yaml:2: service "-v": name: "-v" cannot be used`},
		{"services:\n  a: {image: --privileged}", `compose.yaml:2: service "a": image: "--privileged" is no image`},
		{service("user: -u"), db + `user: "-u" cannot be used`},
		{service(`hostname: "a\n"`), db + `hostname: "a\n" cannot be used`},
		{service("working_dir: -w"), db + `working_dir: "-w" cannot be used`},
		{service("networks: {default: {aliases: ['a,*']}}"), db + `networks.default.aliases: "a,*" cannot be used`},
		{service("environment: [-e=1]"), db + `environment: "-e" cannot be used`},
		{service(`environment: {A: "\0"}`), db + "environment.A: it holds a NUL"},
		{service(`command: ["\0"]`), db + "command: it holds a NUL"},
		{service("entrypoint: --help"), db + `entrypoint: "--help" is no program`},
		{service("volumes: ['/a,source=b']"), db + `volumes: "/a,source=b" cannot be used`},
		{service(`tmpfs: ['/a"']`), db + `tmpfs: "/a\"" cannot be used`},
		{service("volumes: ['./a:/a/..']"), db + `volumes: "/" cannot be used`},

		// Mistakes.
		{"", "the Compose file has no services"},
		{"- a", "compose.yaml: this is no Compose file"},
		{"services:\n\tdb: {}", "compose.yaml: *line 2"},
		{"services: &a {db: *a}", "compose.yaml: *contains itself"},
		{"db:\n  image: a", `compose.yaml:1: "db" is not allowed at the top`},
		{"services: [a]", `compose.yaml:1: "services" must be a mapping`},
		{"services:\n  db: {user: a}", `compose.yaml:2: service "db": image: it is missing`},
		{service("privilegd: true"), db + "*privilegd is no key of Compose"},
		{service("ports: ['a:b']"), db + "ports: Invalid containerPort"},
		{service("ports: 5432"), db + "*ports must be"},
		{service("user: ${U:?}"), db + "*required variable U*.env file"},
		{service("env_file: missing.env"), db + "env_file: *missing.env"},
		{service("volumes: [data:/a]"), db + `volumes: "data" is not declared`},
		{service("tmpfs: /a\n    volumes: [/a]"), db + `tmpfs: "/a" is mounted twice`},
		{service("secrets: [s]\nsecrets: {s: {environment: S}}"), `compose.yaml:5: secret "s": environment: the variable "S" is not set`},
		{service("secrets: [s]\nsecrets: {s: {file: missing}}"), `compose.yaml:5: secret "s": file: *missing`},
		{service("healthcheck: {test: [pg_isready, -q]}"), db + "healthcheck.test: start it with CMD"},
		{service("extends: db"), db + "extends: it goes round in a circle"},
		{service("extends: other"), db + `extends: there is no service "other"`},
		{service("depends_on: [other]"), db + `depends_on.other: there is no service "other"`},
		{service("depends_on: [z]\n  z: {image: a, links: [db]}"), `compose.yaml:5: service "z": links: it and "db" wait for each other`},
		{service("depends_on: {z: {condition: service_healthy}}\n  z: {image: a, healthcheck: {disable: true}}"), db + "depends_on.z: *never gets healthy"},
		{service("ports: [{published: 70000, target: 1}]"), db + `ports: "70000:1" is no pair of ports`},
		{service("ports: ['1:2']\n  z: {image: a, ports: ['1:3']}"), `compose.yaml:5: service "z": ports: service "db" publishes port 1 already`},
	} {
		t.Run(test.want, func(t *testing.T) {
			_, err := load(t, test.file)
			wantRefusals(t, err, test.want)
		})
	}
}

func TestEveryRefusalIsGiven(t *testing.T) {
	_, err := load(t, service("privileged: true\n    pid: host\n  z:\n    image: a\n    user: ${UID}:1"))
	wantRefusals(t, err,
		`compose.yaml:5: service "db": pid`,
		`compose.yaml:4: service "db": privileged`,
		`compose.yaml:8: service "z": user`,
		`compose.yaml:6: service "z": the variable UID is not set`)
}

func TestTheFileItselfMustBeInside(t *testing.T) {
	repository := newRepository(t, "-- link.yaml -> ../outside/file --")
	for _, file := range []string{"link.yaml", "../outside/file"} {
		_, err := Load(t.Context(), []string{filepath.Join(repository, file)}, repository, nil)
		wantRefusals(t, err, "* outside the repository")
	}
}
