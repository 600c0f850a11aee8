//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestSandboxAndServicesHaveOnlyLoopback(t *testing.T) {
	forEachEngine(t, func(t *testing.T, m *machine) {
		m.importImage("sockets", []string{"git", "curl", "socat"}, "")
		m.serveHTTPS("allowed.example.com", testnet.TextHandler("hello from outside"))
		m.startServe()
		m.parallelSubtest(t, "with services", testServicesNetwork)
		m.parallelSubtest(t, "with every port to itself", testSandboxCanUseAnyPort)
		if m.engine == sandbox.Docker {
			m.parallelSubtest(t, "on a kernel with no nftables", testWithoutNftables)
		}
	})
}

func testServicesNetwork(m *machine) {
	assertNoLeak := m.listenForLeaks("sockets")
	m.run("git clone -q shop networked && head -c 30000000 /dev/urandom >networked/large")
	m.writeFile("networked/send.sh", sendEverywhere)
	// Both services use the ports 80 and 5000. Port 5000 runs any shell command, as a
	// database does for its superuser.
	m.writeFile("networked/compose.yaml", `x-service: &service
  image: sockets
  volumes: ["./send.sh:/send.sh:ro"]
  healthcheck: {test: [CMD, curl, -sf, "http://localhost/"], interval: 1s}
  command:
    - sh
    - -c
    - |
      echo I am $$(hostname) >/tmp/index.html
      socat tcp-listen:5000,fork,reuseaddr,bind=$$(hostname -i) exec:sh,stderr &
      socat udp-recvfrom:5000,fork system:'read line; echo $$line from $$SOCAT_PEERADDR' &
      socat tcp-listen:5001,fork,reuseaddr exec:sha256sum &
      sleep 1; httpd -f -h /tmp
services:
  One: {<<: *service, hostname: first}
  two: {<<: *service, networks: {default: {aliases: [second.test]}}}
`)
	out := m.run("cd networked && sandstile run --name networked --image sockets --allow allowed.example.com --compose compose.yaml "+scriptArgs(`
		on() { echo "$2" | socat -t 20 - tcp:$1:5000; }
		echo I am the sandbox >/tmp/index.html; httpd -h /tmp
		curl -sS http://one/ http://first/ http://two/ http://second.test/
		on two 'curl -sS http://one/ http://two/ http://networked/ http://allowed.example.com.invalid:81/; curl -sSk https://allowed.example.com/; echo'
		echo datagram | socat -t 2 - udp:two:5000
		curl -sS http://two:81/ || echo refused with $?
		[ "$(socat -t 20 - tcp:one:5001 <large)" = "$(sha256sum <large)" ] && echo arrived whole
		nslookup -type=a two 127.0.0.11 | grep 10.213
		sh send.sh sandbox; on one 'sh /send.sh service'`),
		"I am first\nI am first\nI am two\nI am two\nI am first\nI am two\nI am the sandbox\n", "hello from outside\n", "datagram from 10.213.0.3\n", "refused with 7\n",
		"arrived whole\n", "Address: 10.213.0.5\n", "sandbox has sent on lo and no more\n", "service has sent on lo and no more\n")
	if strings.Count(out, "I am the sandbox") != 1 {
		m.t.Errorf("an outside name led to the sandbox's own server:\n%s", out)
	}
	m.assertRemoved("", "networked", "exited")
	assertNoLeak()
}

func testSandboxCanUseAnyPort(m *machine) {
	s := m.startSandbox("", "ports", "--allow allowed.example.com", `echo its own server >/tmp/index.html
		for port in 53 80 443 3128 8080; do httpd -h /tmp -p $port; curl -sS http://localhost:$port/; done
		curl -sS http://$(hostname)/ http://$(hostname -i)/; echo all seven
		curl -sS https://allowed.example.com/; env -i /usr/local/bin/curl -sS https://allowed.example.com/; echo
		curl -sS --noproxy '*' http://allowed.example.com:8080/ || echo refused with $?
		/sandstile/sandstile verify; touch done; while [ -e done ]; do sleep 0.1; done`)
	m.eventually(s.inContainer("ls"), "done")
	relay := "sandstile-$(" + m.sessionIDScript("", "ports") + ")-relay"
	m.run("cat /proc/$("+m.engineCommand()+" inspect -f {{.State.Pid}} "+relay+")/task/*/status | grep -e ^Uid -e ^CapPrm | sort -u; echo only",
		"CapPrm:\t0000000000000000\nUid:\t65532\t65532\t65532\t65532\nonly")
	m.run(s.inContainer("rm done"))
	s.assertExit(0, strings.Repeat("its own server\n", 7)+"all seven\nhello from outsidehello from outside\n", "refused with 7\n")
}

// testWithoutNftables imitates a kernel without nftables. It gives the relays a seccomp profile
// under which the netfilter socket fails in the same way.
func testWithoutNftables(m *machine) {
	m.writeFile("plain/profile.json", `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": 93,
		"args": [{"index": 0, "value": 16, "op": "SCMP_CMP_EQ"}, {"index": 2, "value": 12, "op": "SCMP_CMP_EQ"}]}]}`)
	m.writeFile("plain/docker", `#!/bin/sh
		PATH=${PATH#*:}
		case "$*" in create*NET_ADMIN*) shift; exec docker create --security-opt seccomp=$HOME/plain/profile.json "$@";; esac
		exec docker "$@"`)
	m.run("chmod +x plain/docker && git clone -q shop no-nftables")
	m.writeFile("no-nftables/compose.yaml", "services: {db: {image: tools, command: [sleep, '600']}}")
	const run = "cd no-nftables && PATH=~/plain:$PATH sandstile run --allow allowed.example.com "
	m.run(run+scriptArgs(`curl -sS https://allowed.example.com/; env -i /usr/local/bin/curl -sS https://allowed.example.com/; echo; httpd || true`),
		"hello from outsidehello from outside\n", "Address already in use")
	m.runFailing(run+"--compose compose.yaml -- true", "services need nftables")
}
