//go:build e2e

package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestSandboxAndServicesHaveOnlyLoopback(t *testing.T) {
	forEachEngine(t, func(t *testing.T, m *machine) {
		m.importImage("sockets", []string{"git", "curl", "socat"}, "")
		m.serveHTTPS("allowed.example.com", testnet.TextHandler("hello from outside"))
		m.serveBanner("allowed.example.com", "5000")
		m.startServe()
		m.parallelSubtest(t, "with services", testServicesNetwork)
		m.parallelSubtest(t, "with every port to itself", testSandboxCanUseAnyPort)
		if m.engine == sandbox.Docker {
			m.parallelSubtest(t, "on a kernel with no nftables", testWithoutNftables)
		}
	})
}

// serveBanner starts a test host on which the server speaks first, as with ssh and MySQL.
func (m *machine) serveBanner(name, port string) {
	listener := assert.Must(new(net.ListenConfig).Listen(m.t.Context(), "tcp", net.JoinHostPort(m.Addr(name).String(), port)))(m.t)
	var accepting sync.WaitGroup
	accepting.Go(func() {
		loopback.AcceptEach(listener, func(conn net.Conn) {
			_, _ = io.WriteString(conn, "banner of "+name+"\n")
			_ = conn.Close()
		})
	})
	m.t.Cleanup(func() {
		assert.NoError(m.t, listener.Close())
		accepting.Wait()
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
	out := m.run("cd networked && sandstile run --name networked --image sockets --allow allowed.example.com --allow allowed.example.com:5000 --compose compose.yaml "+scriptArgs(`
		on() { echo "$2" | socat -t 20 - tcp:$1:5000; }
		echo I am the sandbox >/tmp/index.html; httpd -h /tmp
		curl -sS http://one/ http://first/ http://two/ http://second.test/
		on two 'curl -sS http://one/ http://two/ http://networked/ http://allowed.example.com.invalid:81/; curl -sSk https://allowed.example.com/; echo'
		on two 'socat -u tcp:allowed.example.com:5000 -; nslookup -type=a allowed.example.com | grep 198 | cut -d" " -f2' >asked
		head -1 asked; socat -u tcp:$(tail -1 asked):5000 -
		echo datagram | socat -t 2 - udp:two:5000
		curl -sS http://two:81/ || echo refused with $?
		[ "$(socat -t 20 - tcp:one:5001 <large)" = "$(sha256sum <large)" ] && echo arrived whole
		nslookup -type=a two 127.0.0.11 | grep 10.213
		sh send.sh sandbox; on one 'sh /send.sh service'`),
		"I am first\nI am first\nI am two\nI am two\nI am first\nI am two\nI am the sandbox\n", "hello from outside\n",
		"banner of allowed.example.com\nbanner of allowed.example.com\n", "datagram from 10.213.0.3\n", "refused with 7\n",
		"arrived whole\n", "Address: 10.213.0.5\n", "sandbox has sent on lo and no more\n", "service has sent on lo and no more\n")
	if strings.Count(out, "I am the sandbox") != 1 {
		m.t.Errorf("an outside name led to the sandbox's own server:\n%s", out)
	}
	m.assertRemoved("", "networked", "exited")
	assertNoLeak()
}

func testSandboxCanUseAnyPort(m *machine) {
	s := m.startSandbox("", "ports", "--image sockets --unattended --allow allowed.example.com --allow allowed.example.com:5000", `echo its own server >/tmp/index.html
		for port in 53 80 443 3128 8080; do httpd -h /tmp -p $port; curl -sS http://localhost:$port/; done
		curl -sS http://$(hostname)/ http://$(hostname -i)/; echo all seven
		curl -sS https://allowed.example.com/; env -i /usr/local/bin/curl -sS https://allowed.example.com/; echo
		for url in allowed.example.com:8080 allowed.example.com:3128 198.18.0.1:8080; do curl -s --noproxy '*' http://$url/ || echo refused; done
		curl -s --noproxy '*' -H 'Host: allowed.example.com' http://198.18.0.1/ || echo refused
		socat udp-recvfrom:5000,fork system:'echo a datagram came' & socat -u tcp:allowed.example.com:5000 -
		echo datagram | socat - udp:allowed.example.com:5000 2>&1 | grep -o 'Connection refused'
		curl -sS http://sandstile.invalid/
		/sandstile/sandstile verify --probe allowed.example.com:5000; touch done; while [ -e done ]; do sleep 0.1; done`)
	m.eventually(s.inContainer("ls"), "done")
	relay := "sandstile-$(" + m.sessionIDScript("", "ports") + ")-relay"
	m.run("cat /proc/$("+m.engineCommand()+" inspect -f {{.State.Pid}} "+relay+")/task/*/status | grep -e ^Uid -e ^CapPrm | sort -u; echo only",
		"CapPrm:\t0000000000000000\nUid:\t65532\t65532\t65532\t65532\nonly")
	m.run(s.inContainer("rm done"))
	s.assertExit(0, strings.Repeat("its own server\n", 7)+"all seven\nhello from outsidehello from outside\n"+
		strings.Repeat("refused\n", 4)+"banner of allowed.example.com\nConnection refused\n", "allowed.example.com:8080", "resolves to the filter")
}

// testDatabaseClient is a subtest of TestRunCreatesIsolatedSandboxAndRemovesIt. psql reads no proxy variable.
func testDatabaseClient(m *machine) {
	// The server listens on every address of the test's network, and so on both hosts'.
	m.run(m.engineCommand() + " run -d --name outside-db --network host postgres")
	defer m.run(m.engineCommand() + " rm -fv outside-db")
	m.Addr("db.example.com")
	m.Addr("replica.example.com")
	m.eventually(m.engineCommand() + " exec outside-db pg_isready -h 127.0.0.1")

	s := m.startSandbox("", "psql", "--image postgres --allow db.example.com:5432 --allow replica.example.com",
		`for host in db replica; do psql -At -U postgres -h $host.example.com -c "SELECT 'a row from $host'"; done`)
	m.eventually("sandstile pending", "replica.example.com:5432")
	if lookups := strings.Join(m.Lookups(), " "); strings.Contains(lookups, "replica") {
		m.t.Errorf("looked up %s", lookups)
	}
	m.run("sandstile allow replica.example.com:5432 --session psql")
	s.assertExit(0, "a row from db\na row from replica\n")
	m.run("sandstile log psql --json --host db.example.com", `"port":5432`, `"outcome":"allowed"`)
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
