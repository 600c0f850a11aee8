//go:build e2e

package e2e

import "strings"

// The functions in this file are subtests of TestRunCreatesIsolatedSandboxAndRemovesIt.

// fetchOwnServer prints Java's options, and what a server in the sandbox answers by several names. It
// fails unless a name under localhost resolves to loopback, which curl would assume.
const fetchOwnServer = `echo "$JAVA_TOOL_OPTIONS"; printf 'own ' >/tmp/own; httpd -p 8000 -h /tmp
	for host in 0.0.0.0 127.0.0.5 app.localhost $(hostname) 10.213.0.3; do curl -sS http://$host:8000/own; done
	nslookup -type=a app.localhost | grep 127.0.0.1$`

// testServices runs a Compose file's services beside a sandbox. A change that the agent makes to
// that file must have no effect after a resume.
func testServices(m *machine) {
	m.run("git clone -q shop served")
	m.writeFile("served/init/table.sql", "CREATE TABLE items AS SELECT 'from the repository' AS name;\n")
	m.writeFile("served/compose.yaml", `services:
  db:
    image: postgres
    ports: ["5432:5432"]
    volumes: ["./init:/init:ro", "data:/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 1s}
  probe:
    image: tools
    environment: {FROM_HOST: "${PRIVATE:-unset}"}
    depends_on: {db: {condition: service_healthy}}
    volumes: [/inner, "./init/table.sql:/inner/sub/table.sql"]
    command: [sh, -c, "{ env; cat /inner/sub/table.sql; nc db 5432 </dev/null && echo knows db; grep CapBnd /proc/self/status; curl -sk -m 2 https://`+m.Addr("allowed.example.com").String()+`/ || echo no way out; } >/tmp/index.html; httpd -f -h /tmp"]
  app: {build: .}
  absent: {image: absent, profiles: [other]}
volumes: {data: {}}
`)
	m.runFailing("cd served && sandstile run --compose compose.yaml --service absent -- true", "absent; give --pull")
	const query = `psql -At -U postgres -c 'SELECT name FROM items' -h `
	m.run("cd served && PRIVATE=made-up-private sandstile run --name served --image postgres --compose compose.yaml "+scriptArgs(
		query+"localhost; "+query+"db; curl -sS --retry 5 --retry-connrefused http://probe/; "+fetchOwnServer+"; sed -i 's/image: tools/privileged: true/' compose.yaml"),
		"app", "from the repository\nfrom the repository\n", "FROM_HOST=unset", "CREATE TABLE items", "knows db", "CapBnd:\t00000000000000cb", "no way out",
		"|served|10.213.0.3|db|10.213.0.4|probe|10.213.0.5", "own own own own own")
	m.run("sandstile resume served "+scriptArgs("grep privileged compose.yaml; curl -sS --retry 5 --retry-connrefused http://probe/; "+query+"localhost"), "00000000000000cb", "from the repository")
	m.assertRemoved("", "served", "exited")
}

// testUnusualServices runs a service for which Podman would add privileges or mounts by default.
func testUnusualServices(m *machine) {
	m.writeFile("checked/Dockerfile", "FROM tools\nHEALTHCHECK --interval=1s CMD [\"test\", \"-e\", \"/tmp/index.html\"]")
	m.run("BUILDAH_FORMAT=docker " + m.engineCommand() + " build -q -t checked checked && git clone -q shop odd-services")
	m.writeFile("odd-services/secret.txt", "a service's secret\n")
	m.writeFile("odd-services/init", "#!/bin/sh\nsleep 2; { pwd; cat /run/secrets/*; grep ' /sys/fs/cgroup' /proc/mounts; } >/tmp/index.html; httpd -f -h /tmp")
	m.writeFile("odd-services/compose.yaml", `services:
  twin:
    image: checked
    entrypoint: [/sbin/init]
    working_dir: /not/there
    tmpfs: [/run]
    secrets: [own]
    volumes: ["./init:/sbin/init", {type: volume, target: /masked, read_only: true}]
secrets: {own: {file: secret.txt}}
`)
	out := m.run("cd odd-services && chmod +x init && sandstile run --name twin --compose compose.yaml -- curl -sS --retry 2 --retry-connrefused http://twin/", "/not/there\na service's secret\n", " ro,")
	if strings.Contains(out, "made-up-private") || strings.Contains(out, "cgroup rw,") || strings.Contains(out, "cgroup2 rw,") {
		m.t.Errorf("the service has too much:\n%s", out)
	}
}
