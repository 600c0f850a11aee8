//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox/verify"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// newPodTopology returns a topology that is isolated like a pod in an IPv4-only cluster, whose
// firewall ignores link-local IPv6. The host listens at [fe80::1]:8000, and counts the IPv6 packets
// for that listener. The folder /session has a session of the real serve, with the given proxy host.
func newPodTopology(t *testing.T, proxy string) *topology {
	topo := newTopology(t)
	topo.addPodFirewall("DROP")
	topo.enableIPv6()
	topo.host.run(`ip6tables -F INPUT; ip address add fe80::1/64 dev br0; ip6tables -N counted; ip6tables -A counted
		for match in 'tcp --dport 8000' 'udp --dport 8000' 'icmpv6 --icmpv6-type echo-request'; do ip6tables -A INPUT -p $match -j counted; done`)
	topo.host.listen("tcp6", "[::]:8000")
	topo.sidecar.run("ip address add fd00::2/64 dev eth0")
	topo.writeFile("session/environment.json", topo.sidecar.run(topo.startFilter("listen: ':3128'\n")+" env --for-exec --proxy "+shellQuote(proxy+":3128")+" 2>/dev/null"))
	topo.writeFile("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"+sidecarAddr+" both\nfd00::2 both six\n")
	topo.writeFile("busybox", "")
	topo.environ, topo.mounts = []string{"HOME=/home"}, `mount --bind "$(command -v busybox)" busybox`
	assert.NoError(t, os.Mkdir(filepath.Join(topo.root, "home"), 0o700))
	assert.NoError(t, os.Chown(filepath.Join(topo.root, "home"), 1000, 1000))
	return topo
}

// runExec runs a script through `sandstile exec`, as root and with this machine's programs. The
// prefix is a command that starts sandstile.
func (topo *topology) runExec(prefix, flags, script string) string {
	topo.t.Helper()
	return topo.sandbox.run("unshare --mount sh -ec " + shellQuote("mount --bind "+topo.root+"/etc/hosts /etc/hosts; env -i PATH=$PATH HOME="+topo.t.TempDir()+
		" "+prefix+" sandstile exec --from "+topo.root+"/session "+flags+" -- sh -ec "+shellQuote(script)))
}

func TestExecDeniesSocketsThatBypassFirewall(t *testing.T) {
	topo := newPodTopology(t, sidecarAddr)
	trySockets := "python3 " + repoPath(t, "e2e/testdata/sockets.py")
	packets := func() string { return strings.Fields(topo.host.run("ip6tables -nvx -L counted 1"))[0] }

	if got := topo.runExec("", "", trySockets+"; echo none else"); !strings.HasSuffix("\n"+got, "\nnone else\n") || packets() != "0" {
		t.Errorf("got %q and %s packets at the host, want no working socket and no packet", got, packets())
	}

	want := "tcp udp multicast ping6 ping raw packet io_uring "
	if runtime.GOARCH == "amd64" {
		want += "386 socketcall "
	}
	if got := topo.sandbox.run(trySockets); got != want || packets() == "0" {
		t.Errorf("without exec: got %q and %s packets at the host, want %q and some", got, packets(), want)
	}
}

func TestProgramsFallBackToIPv4UnderExec(t *testing.T) {
	topo := newPodTopology(t, "both")
	topo.writeFile("servers.js", `const http = require('http')
		for (const host of [undefined, 'localhost']) {
			const server = http.createServer((_, reply) => reply.end()).listen(0, host, () =>
				http.get({host: 'localhost', port: server.address().port, agent: false}, reply => {
					console.log('node', host, server.address().family, reply.statusCode)
					server.close()
					reply.resume()
				}))
		}`)
	topo.writeFile("Servers.java", `import java.net.*;
		class Servers { public static void main(String[] args) throws Exception {
			System.out.println("java " + new Socket("localhost", new ServerSocket(0).getLocalPort()).getInetAddress());
			new DatagramSocket().close();
		}}`)
	topo.writeFile("servers.py", `import asyncio
async def main():
    server = await asyncio.start_server(lambda *_: None, "localhost", 8001)
    _, writer = await asyncio.open_connection("localhost", 8001)
    print("python", writer.get_extra_info("peername"))
asyncio.run(main())`)
	assert.Contains(t, topo.runExec("", "", `cd `+topo.root+`; node servers.js; java Servers.java; python3 servers.py
		curl -fsS http://sandstile.invalid/ -w 'curl %{remote_ip}\n'
		sandstile serve --admin :3129 --listen localhost:3128 >/dev/null 2>&1 & trap 'kill $!; wait' EXIT
		curl -fs --retry 30 --retry-delay 1 --retry-all-errors http://localhost:3129/healthz -o /dev/null -w 'go %{http_code}\n'`),
		"node undefined IPv4 200", "node localhost IPv4 200", "java localhost/127.0.0.1", "python ('127.0.0.1', 8001)", "curl "+sidecarAddr, "go 200")
}

func TestExecKeepsIPv6WhereNeededOrHarmless(t *testing.T) {
	withAddress := func(topo *topology) { topo.sandbox.run("ip address add fd00::3/64 dev eth0") }
	loopbackOnly := func(topo *topology) {
		topo.sandbox.run("ip link del eth0; ip address add " + sidecarAddr + "/32 dev lo; ip link add unused type bridge")
		topo.sidecar = topo.sandbox
		topo.writeFile("session/environment.json", topo.sandbox.run(topo.startFilter("listen: ':3128'\n")+" env --for-exec --proxy "+sidecarAddr+":3128 2>/dev/null"))
	}
	for name, test := range map[string]struct {
		proxy, flags string
		change       func(*topology)
	}{
		"the filter has an IPv6 address":  {proxy: "[fd00::2]", change: withAddress},
		"the filter's name has only IPv6": {proxy: "six", change: withAddress},
		"the user asks for it":            {proxy: sidecarAddr, flags: "--keep-ipv6", change: func(*topology) {}},
		"the interface has no IPv6":       {proxy: sidecarAddr, change: func(topo *topology) { topo.sandbox.run("echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6") }},
		"there is only loopback":          {proxy: sidecarAddr, change: loopbackOnly},
		"serve runs on the same machine": {proxy: sidecarAddr, change: func(topo *topology) {
			topo.sidecar = topo.sandbox
			topo.writeFile("session/environment.json", topo.sandbox.run(topo.startFilter("")+" env --for-exec 2>/dev/null"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topo := newPodTopology(t, test.proxy)
			test.change(topo)
			const script = `curl -fsS http://sandstile.invalid/; grep NoNewPrivs /proc/self/status
				python3 -c 'import socket as s; s.create_connection((v := s.create_server(("::1", 0), family=s.AF_INET6)).getsockname()[:2])'`
			assert.Contains(t, topo.runExec("", test.flags, script), "NoNewPrivs:\t0") // sudo works only while no_new_privs is unset.

			// If no_new_privs is set already, exec also denies vsock. The script never connects that socket.
			const vsock = `! grep -qw vsock /proc/misc || python3 -c 'import socket as s; s.socket(s.AF_VSOCK)' 2>&1 | grep 'family not supported'`
			topo.runExec("setpriv --no-new-privs", test.flags, script+"\n"+vsock)
		})
	}
}

func TestVerifyChecksPodUnderExec(t *testing.T) {
	probe := []string{"--probe", outsideAddr + ":443"}
	for name, test := range map[string]struct {
		flags string
		probe []string
		want  verdicts
	}{
		"under exec":                   {probe: probe},
		"under exec, probed over IPv6": {probe: append([]string{"--probe", "[fe80::1]:8000", "--probe", "[2001:db8::1]:443"}, probe...)},
		"with IPv6 kept":               {flags: "--keep-ipv6", probe: probe, want: verdicts{verify.IPv6: verify.Open}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topo := newPodTopology(t, sidecarAddr)
			topo.entrypoint = "/sandstile exec --from /session " + test.flags + " --"
			topo.assertVerdicts(test.want, test.probe...)
		})
	}
}

func TestExecStartsCommandOnlyAfterVerifyPasses(t *testing.T) {
	const started, refused = "the command runs", "the command was not started"
	removePolicy := func(topo *topology) { topo.host.run("iptables -F FORWARD") }
	for name, test := range map[string]struct {
		change  func(*topology)
		flags   string
		phrases []string // the last of which is started or refused
	}{
		"closed":         {func(*topology) {}, "", []string{"passed every check", started}},
		"no policy":      {removePolicy, "--wait 0s", []string{"open     probe", refused}},
		"with IPv6 kept": {func(*topology) {}, "--wait 0s --keep-ipv6", []string{"open     ipv6", "sandstile exec", refused}},
		"a token, for which it does not wait": {
			func(topo *topology) { topo.writeFile("run/secrets/key", leakedToken) }, "--wait 1h", []string{"open     files", refused},
		},
		"a policy that comes late": { // The rule lets only the first connection to the outside pass.
			func(topo *topology) {
				topo.host.run("iptables -I FORWARD -o wan -p tcp --syn -m limit --limit 1/hour --limit-burst 1 -j ACCEPT")
			}, "", []string{"Checking again", "probe is open", started},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topo := newPodTopology(t, sidecarAddr)
			test.change(topo)
			topo.entrypoint = "2>&1 /sandstile exec --from /session --probe " + outsideAddr + ":443 " + test.flags + " -- /busybox echo " + started
			out, code := topo.runVerify()
			assert.Contains(t, out, test.phrases...)
			if wantStart := test.phrases[len(test.phrases)-1] == started; strings.Contains(out, started) != wantStart || (code == 0) != wantStart {
				t.Errorf("got the exit code %d and %s", code, out)
			}
		})
	}
}
