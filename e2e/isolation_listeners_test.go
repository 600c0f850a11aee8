//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// newDualStackTopology gives the sidecar and the sandbox a unique local IPv6 address, and a link-local
// address of each family. The sidecar's addresses end in 2, and the sandbox's in 3.
func newDualStackTopology(t *testing.T) *topology {
	topo := newTopology(t)
	topo.enableIPv6()
	for ns, suffix := range map[*netns]string{topo.sidecar: "2", topo.sandbox: "3"} {
		ns.run(strings.ReplaceAll("for a in fe80::N/64 fd00::N/64 169.254.30.N/24; do ip address add $a dev eth0; done", "N", suffix))
	}
	return topo
}

func TestAdminAndMetricsDropLinkLocalPeers(t *testing.T) {
	for name, config := range map[string]string{
		"with no sandbox_network": "admin: ':3129'\nmetrics: '[::]:9464'\n",
		"with a sandbox_network":  "admin: ':3129'\nmetrics: '[::]:9464'\nlisten: ':3128'\nsandbox_network: 10.9.0.0/24\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topo := newDualStackTopology(t)
			topo.startFilter(config)
			// Each value has the statuses of the metrics, the admin API and the three health probes.
			// curl prints 000 if there is no response.
			for host, want := range map[string]string{
				sidecarAddr:      "200 401 200 200 200 ",
				"[fd00::2]":      "200 401 200 200 200 ",
				"[fe80::2%eth0]": "000 000 000 000 000 ",
				"169.254.30.2":   "000 000 200 200 200 ",
			} {
				got := topo.sandbox.run(`for path in 9464/metrics 3129/v1/sessions 9464/healthz 3129/healthz 3129/readyz; do
					curl -gs -o /dev/null -H 'Host: localhost' -w '%{http_code} ' "http://` + host + `:$path" || true; done`)
				if got != want {
					t.Errorf("at %s: got %q, want %q", host, got, want)
				}
			}
		})
	}
}

func TestAdminAPIRefusesToListenOnLinkLocalAddress(t *testing.T) {
	topo := newDualStackTopology(t)
	for _, address := range []string{"169.254.30.2:3129", "[fe80::2%eth0]:3129"} {
		assert.Contains(t, topo.sidecar.run("! timeout 60 sandstile --state "+t.TempDir()+" serve --admin "+shellQuote(address)), "drops link-local peers")
	}
}

func TestIPv4WildcardBindsOnlyIPv4(t *testing.T) {
	for host, bound := range map[string]string{
		"0.0.0.0":          "0.0.0.0",
		"[::ffff:0.0.0.0]": "0.0.0.0",
		"[::]":             "*",
		"":                 "*",
	} {
		t.Run(host+":PORT", func(t *testing.T) {
			t.Parallel()
			topo := newDualStackTopology(t)
			topo.startFilter(strings.ReplaceAll("listen: 'H:3128'\nadmin: 'H:3129'\nmetrics: 'H:9464'\ndns: {listen: 'H:53'}\n", "H", host)+
				"sandbox_network: ['fd00::/64', 172.30.0.0/24]\n", "--sidecar")
			got := topo.sidecar.run(`ss -Hlntu | while read -r protocol _ _ _ bound _; do echo "$protocol $bound"; done | sort | tr '\n' ,`)
			if want := strings.ReplaceAll("tcp H:3128,tcp H:3129,tcp H:443,tcp H:53,tcp H:80,tcp H:9464,udp H:53,", "H", bound); got != want {
				t.Errorf("got the sockets %s, want %s", got, want)
			}
			// The DNS server answers only with addresses on which the proxy listens.
			answer := topo.sandbox.run("busybox nslookup -type=aaaa example.com " + sidecarAddr + " || true")
			if strings.Contains(answer, "fd00::2") != (bound == "*") {
				t.Errorf("got the answer %s", answer)
			}
		})
	}
}
