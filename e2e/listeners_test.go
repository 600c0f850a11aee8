//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// serve starts the real filter at the sidecar's place, and returns the command line for its state folder.
func (s *site) serve(config string, flags ...string) string {
	s.t.Helper()
	program := "env -i " + assert.Must(exec.LookPath("sandstile"))(s.t) + " --state " + s.t.TempDir()
	file := filepath.Join(s.t.TempDir(), "config.yaml")
	assert.NoError(s.t, os.WriteFile(file, []byte(config), 0o600))
	serve := s.sidecar.command("sh", "-c", "exec "+program+" serve --config "+file+" "+shellWords(flags...))
	serve.Cancel = func() error { return serve.Process.Signal(syscall.SIGTERM) }
	assert.NoError(s.t, serve.Start())
	s.t.Cleanup(func() { _ = serve.Wait() })
	assert.Eventually(s.t, "serve", func() bool { return s.sidecar.command("sh", "-c", program+" health").Run() == nil })
	return program
}

// newDualStackSite gives the sidecar (2) and the sandbox (3) an address of each further kind.
func newDualStackSite(t *testing.T) *site {
	s := newSite(t)
	s.enableIPv6()
	for n, last := range map[*node]string{s.sidecar: "2", s.sandbox: "3"} {
		n.run(strings.ReplaceAll("for a in fe80::N/64 fd00::N/64 169.254.30.N/24; do ip address add $a dev eth0; done", "N", last))
	}
	return s
}

func TestAdminAndMetricsDropLinkLocalPeers(t *testing.T) {
	for name, config := range map[string]string{
		"with no sandbox_network": "admin: ':3129'\nmetrics: '[::]:9464'\n",
		"with a sandbox_network":  "admin: ':3129'\nmetrics: '[::]:9464'\nlisten: ':3128'\nsandbox_network: 10.9.0.0/24\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newDualStackSite(t)
			s.serve(config)
			// Each has the statuses of the metrics, the admin API and the three probes. With 000, nothing came.
			for host, want := range map[string]string{
				sidecarAddr:      "200 401 200 200 200 ",
				"[fd00::2]":      "200 401 200 200 200 ",
				"[fe80::2%eth0]": "000 000 000 000 000 ",
				"169.254.30.2":   "000 000 200 200 200 ",
			} {
				got := s.sandbox.run(`for path in 9464/metrics 3129/v1/sessions 9464/healthz 3129/healthz 3129/readyz; do
					curl -gs -o /dev/null -H 'Host: localhost' -w '%{http_code} ' "http://` + host + `:$path" || true; done`)
				if got != want {
					t.Errorf("at %s: got %q, want %q", host, got, want)
				}
			}
		})
	}
}

func TestTheAdminAPIRefusesALinkLocalAddress(t *testing.T) {
	s := newDualStackSite(t)
	for _, address := range []string{"169.254.30.2:3129", "[fe80::2%eth0]:3129"} {
		assert.Contains(t, s.sidecar.run("! timeout 60 sandstile --state "+t.TempDir()+" serve --admin "+shellWords(address)), "drops link-local peers")
	}
}

func TestTheIPv4WildcardBindsOnlyIPv4(t *testing.T) {
	for host, bound := range map[string]string{
		"0.0.0.0":          "0.0.0.0",
		"[::ffff:0.0.0.0]": "0.0.0.0",
		"[::]":             "*",
		"":                 "*",
	} {
		t.Run(host+":PORT", func(t *testing.T) {
			t.Parallel()
			s := newDualStackSite(t)
			s.serve(strings.ReplaceAll("listen: 'H:3128'\nadmin: 'H:3129'\nmetrics: 'H:9464'\ndns: {listen: 'H:53'}\n", "H", host)+
				"sandbox_network: ['fd00::/64', 172.30.0.0/24]\n", "--sidecar")
			got := s.sidecar.run(`ss -Hlntu | while read -r protocol _ _ _ bound _; do echo "$protocol $bound"; done | sort | tr '\n' ,`)
			if want := strings.ReplaceAll("tcp H:3128,tcp H:3129,tcp H:443,tcp H:53,tcp H:80,tcp H:9464,udp H:53,", "H", bound); got != want {
				t.Errorf("got the sockets %s, want %s", got, want)
			}
			// The sandbox is told only of addresses at which the filter listens.
			answer := s.sandbox.run("busybox nslookup -type=aaaa example.com " + sidecarAddr + " || true")
			if strings.Contains(answer, "fd00::2") != (bound == "*") {
				t.Errorf("got the answer %s", answer)
			}
		})
	}
}
