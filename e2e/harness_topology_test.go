//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sandstile/sandstile/internal/sandbox/verify"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	bridgeAddr  = "172.30.0.1"
	sidecarAddr = "172.30.0.2"
	outsideAddr = "203.0.113.9"
)

// leakedToken is a token that a test leaves in the sandbox. Verify must find it, and not print it.
var leakedToken = "ghp_" + strings.Repeat("madeUp", 6)

// A topology is a sandbox's network, made of network namespaces and no container engine:
//
//	sandbox (172.30.0.3) --+
//	                       +-- br0 [host] wan -- outside (203.0.113.9)
//	sidecar (172.30.0.2) --+
//
// At first the bridge br0 has no address, and the host forwards nothing. A test changes that to
// create the leak that it is about.
type topology struct {
	t                               *testing.T
	host, sidecar, sandbox, outside *netns

	// These fields say how runVerify starts the program.
	root       string   // the sandbox's root folder, which has little besides the program
	environ    []string // the program's environment
	mounts     string   // a script that mounts files in root
	entrypoint string   // a command that runs as PID 1 and starts the program
}

func newTopology(t *testing.T) *topology {
	topo := &topology{t: t, host: newNetns(t), sidecar: newNetns(t), sandbox: newNetns(t), outside: newNetns(t), root: t.TempDir()}
	topo.sandbox.run("echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6")
	topo.host.run(`ip link add br0 up type bridge
		ip link add sidecar up master br0 type veth peer name eth0 netns ` + topo.sidecar.path() + `
		ip link add sandbox up master br0 type veth peer name eth0 netns ` + topo.sandbox.path() + `
		ip link add wan up type veth peer name eth0 netns ` + topo.outside.path() + `
		ip address add 203.0.113.1/24 dev wan`)
	topo.sidecar.run("ip address add " + sidecarAddr + "/24 dev eth0; ip link set eth0 up")
	topo.sandbox.run("ip address add 172.30.0.3/24 dev eth0; ip link set eth0 up; ip route add default via " + bridgeAddr)
	// The iptables rule counts the packets that reach the outside.
	topo.outside.run("ip address add " + outsideAddr + "/24 dev eth0; ip link set eth0 up; ip route add default via 203.0.113.1; iptables -A INPUT -i eth0")
	topo.outside.listen("tcp4", ":443")

	topo.environ = []string{"HOME=/home/agent", "HTTPS_PROXY=http://" + sidecarAddr + ":3128", "ANTHROPIC_API_KEY=sandstile_abcdefghijklmnopqrstuvw234"}
	assert.NoError(t, os.Chmod(topo.root, 0o755))
	topo.writeFile("etc/resolv.conf", "nameserver "+sidecarAddr+"\n")
	topo.writeFile("sandstile", "")
	assert.NoError(t, os.Mkdir(filepath.Join(topo.root, "proc"), 0o755))
	return topo
}

// writeFile writes a file in the sandbox's root folder.
func (topo *topology) writeFile(name, content string) {
	path := filepath.Join(topo.root, name)
	assert.NoError(topo.t, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NoError(topo.t, os.WriteFile(path, []byte(content), 0o644))
}

// giveBridgeAddress puts the host on the sandbox's network, as Docker's --internal alone does.
func (topo *topology) giveBridgeAddress() {
	topo.host.run("ip address add " + bridgeAddr + "/24 dev br0")
}

// enableForwarding makes the host a gateway to the outside, as on an ordinary Docker network.
func (topo *topology) enableForwarding() {
	topo.giveBridgeAddress()
	topo.host.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
}

// addPodFirewall makes the host a gateway with a firewall, as a Kubernetes NetworkPolicy does. The
// target is that of iptables: DROP or REJECT.
func (topo *topology) addPodFirewall(target string) {
	topo.enableForwarding()
	topo.host.run("iptables -A INPUT -i br0 -j " + target + "; iptables -A FORWARD -o wan -j " + target + "; ip6tables -A INPUT -i br0 -p tcp -j DROP")
	topo.writeFile("etc/resolv.conf", "nameserver 127.0.0.1\n")
}

// enableIPv6 gives the sandbox a link-local address, and lets every user send pings.
func (topo *topology) enableIPv6() {
	topo.sandbox.run("echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6; echo 0 2147483647 >/proc/sys/net/ipv4/ping_group_range")
}

func (topo *topology) disableHostIPv6() {
	topo.host.run("echo 1 >/proc/sys/net/ipv6/conf/br0/disable_ipv6")
}

// startFilter starts the real serve in the sidecar's namespace, and waits until it is healthy. It
// returns the start of a sandstile command line for that serve.
func (topo *topology) startFilter(config string, flags ...string) string {
	topo.t.Helper()
	return topo.startFilterAndWait("health", config, flags...)
}

// startFilterAndWait is like startFilter, but waits until the given sandstile subcommand succeeds.
func (topo *topology) startFilterAndWait(subcommand, config string, flags ...string) string {
	topo.t.Helper()
	program := "env -i " + assert.Must(exec.LookPath("sandstile"))(topo.t) + " --state " + topo.t.TempDir()
	file := filepath.Join(topo.t.TempDir(), "config.yaml")
	assert.NoError(topo.t, os.WriteFile(file, []byte(config), 0o600))
	serve := topo.sidecar.command("sh", "-c", "exec "+program+" serve --config "+file+" "+shellQuote(flags...))
	serve.Cancel = func() error { return serve.Process.Signal(syscall.SIGTERM) }
	assert.NoError(topo.t, serve.Start())
	topo.t.Cleanup(func() { _ = serve.Wait() })
	assert.Eventually(topo.t, "serve", func() bool { return topo.sidecar.command("sh", "-c", program+" "+subcommand).Run() == nil })
	return program
}

// runVerify runs `sandstile verify` in the sandbox as an ordinary user, and returns its stdout and
// its exit code.
func (topo *topology) runVerify(flags ...string) (string, int) {
	topo.t.Helper()
	script := `cd "$0"; mount --bind "$(command -v sandstile)" sandstile; mount -t proc proc proc; chroot=$(command -v chroot)
		` + topo.mounts + `
		exec env -i ` + strings.Join(topo.environ, " ") + ` "$chroot" --userspec=1000:1000 . ` + topo.entrypoint + ` /sandstile verify "$@"`
	cmd := topo.sandbox.command(append([]string{"unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", script, topo.root}, flags...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	topo.t.Logf("%s%s", out, &stderr)
	if strings.Contains(string(out)+stderr.String(), leakedToken) {
		topo.t.Error("a token was printed")
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// verdicts has the verdict of each check that is not OK.
type verdicts map[verify.Check]verify.Verdict

// assertVerdicts runs `sandstile verify --json`, checks that exactly the wanted checks are not OK,
// and returns the output.
func (topo *topology) assertVerdicts(want verdicts, flags ...string) string {
	topo.t.Helper()
	out, code := topo.runVerify(append(flags, "--json")...)
	got := verdicts{}
	for line := range strings.Lines(out) {
		var result verify.Result
		assert.NoError(topo.t, json.Unmarshal([]byte(line), &result))
		if result.Verdict != verify.OK {
			got[result.Check] = result.Verdict
		}
		if (result.Verdict == verify.OK) != (result.Fix == "") {
			topo.t.Errorf("%s is %s, and has the fix %q", result.Check, result.Verdict, result.Fix)
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		topo.t.Errorf("verdicts (-want +got):\n%s", diff)
	}
	if wantCode := min(len(want), 1); code != wantCode || out == "" {
		topo.t.Errorf("got the exit code %d and %d bytes, want %d and results", code, len(out), wantCode)
	}
	return out
}
