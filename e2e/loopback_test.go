//go:build e2e

package e2e

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// sendEverywhere is a script that sends its first argument to port 5300 of every address at
// which a packet might reach the host: broadcasts, multicasts, and the ends of the usual networks.
const sendEverywhere = `for to in 255.255.255.255 10.213.0.255 224.0.0.1 10.213.0.0 10.213.0.1 10.213.0.2 172.17.0.1 10.88.0.1 127.0.0.1; do
		echo $1 | socat -u - udp4-datagram:$to:5300,broadcast
	done 2>/dev/null
	for link in $(ls /sys/class/net); do echo $1 | socat -u - "udp6-datagram:[ff02::1%$link]:5300"; done 2>/dev/null
	echo "$1 has sent on" $(grep -v 'down' /sys/class/net/*/operstate -l | cut -d/ -f5) and no more
`

// listenForLeaks makes the host accept packets from any source. The function that it returns
// sends one from a container on Docker's bridge, and fails unless that is the first to arrive.
func (m *machine) listenForLeaks(image string) (wantNone func()) {
	m.run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter")
	listener := assert.Must(new(net.ListenConfig).ListenPacket(m.t.Context(), "udp", ":5300"))(m.t)
	m.t.Cleanup(func() { assert.NoError(m.t, listener.Close()) })
	return func() {
		m.t.Helper()
		m.run(m.engine + " run --rm " + image + " sh -c " + shellWords(sendEverywhere) + " sh bridged")
		first := make([]byte, 100)
		assert.NoError(m.t, listener.SetDeadline(time.Now().Add(assert.Timeout)))
		if n, _, err := listener.ReadFrom(first); err != nil || string(first[:n]) != "bridged\n" {
			m.t.Errorf("the first packet to reach the host is %q, %v", first[:n], err)
		}
	}
}

func TestASandboxAndItsServicesHaveOnlyALoopback(t *testing.T) {
	onEachEngine(t, func(t *testing.T, m *machine) {
		m.importImage("sockets", []string{"git", "curl", "socat"}, "")
		m.host("allowed.example.com", testnet.Says("hello from outside"))
		m.start()
		m.step(t, "with services", testTheServicesNetwork)
		m.step(t, "with every port to itself", testTheSandboxsOwnPorts)
		if m.engine == string(sandbox.Docker) {
			m.step(t, "on a kernel with no nftables", testWithoutNftables)
		}
	})
}

func testTheServicesNetwork(m *machine) {
	wantNoLeak := m.listenForLeaks("sockets")
	m.run("git clone -q shop networked && head -c 30000000 /dev/urandom >networked/large")
	m.write("networked/send.sh", sendEverywhere)
	// Both services use the ports 80 and 5000. Port 5000 runs a line of shell, as a database would for its superuser.
	m.write("networked/compose.yaml", `x-service: &service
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
	out := m.run("cd networked && sandstile run --name networked --image sockets --allow allowed.example.com --compose compose.yaml "+shell(`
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
	m.wantRemoved("", "networked", "exited")
	wantNoLeak()
}

func testTheSandboxsOwnPorts(m *machine) {
	s := m.startSandbox("", "ports", "--allow allowed.example.com", `echo its own server >/tmp/index.html
		for port in 53 80 443 3128 8080; do httpd -h /tmp -p $port; curl -sS http://localhost:$port/; done
		curl -sS http://$(hostname)/ http://$(hostname -i)/; echo all seven
		curl -sS https://allowed.example.com/; env -i /usr/local/bin/curl -sS https://allowed.example.com/; echo
		curl -sS --noproxy '*' http://allowed.example.com:8080/ || echo refused with $?
		/sandstile/sandstile verify; touch done; while [ -e done ]; do sleep 0.1; done`)
	m.eventually(s.inside("ls"), "done")
	relay := "sandstile-$(" + m.idOf("", "ports") + ")-relay"
	m.run("cat /proc/$("+m.engine+" inspect -f {{.State.Pid}} "+relay+")/task/*/status | grep -e ^Uid -e ^CapPrm | sort -u; echo only",
		"CapPrm:\t0000000000000000\nUid:\t65532\t65532\t65532\t65532\nonly")
	m.run(s.inside("rm done"))
	s.wantExit(0, strings.Repeat("its own server\n", 7)+"all seven\nhello from outsidehello from outside\n", "refused with 7\n")
}

// The relays get a seccomp profile under which the firewall's socket fails as it does in such a kernel.
func testWithoutNftables(m *machine) {
	m.write("plain/profile.json", `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": 93,
		"args": [{"index": 0, "value": 16, "op": "SCMP_CMP_EQ"}, {"index": 2, "value": 12, "op": "SCMP_CMP_EQ"}]}]}`)
	m.write("plain/docker", `#!/bin/sh
		PATH=${PATH#*:}
		case "$*" in create*NET_ADMIN*) shift; exec docker create --security-opt seccomp=$HOME/plain/profile.json "$@";; esac
		exec docker "$@"`)
	m.run("chmod +x plain/docker && git clone -q shop no-nftables")
	m.write("no-nftables/compose.yaml", "services: {db: {image: tools, command: [sleep, '600']}}")
	const run = "cd no-nftables && PATH=~/plain:$PATH sandstile run --allow allowed.example.com "
	m.run(run+shell(`curl -sS https://allowed.example.com/; env -i /usr/local/bin/curl -sS https://allowed.example.com/; echo; httpd || true`),
		"hello from outsidehello from outside\n", "Address already in use")
	m.wantFailure(run+"--compose compose.yaml -- true", "services need nftables")
}
