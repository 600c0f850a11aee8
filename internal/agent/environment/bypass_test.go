package environment

import (
	"net"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	ownNoProxy  = "localhost,127.0.0.1,::1,0.0.0.0,::,.localhost,127.0.0.0/8,127.0.0.0-127.255.255.255,127.0.0.2,127.0.1.1"
	ownPatterns = "localhost|127.0.0.1|[::1]|0.0.0.0|[::]|*.localhost|127.*|127.0.0.2|127.0.1.1"
)

func TestDefaultBypassHasOnlyTheProxysPortAndNothingThatBreaksHTTPX(t *testing.T) {
	for proxy, want := range map[string]string{"10.213.0.2:3128": ",10.213.0.2:3128", "sidecar:8080": ",sidecar:8080", "[fd00::2]:3128": ""} {
		got := defaultBypass(assert.Must(allowlist.ParseTarget(proxy, 0))(t))
		if strings.Join(got, ",") != ownNoProxy+want {
			t.Errorf("%s: got %q, want %q", proxy, got, ownNoProxy+want)
		}
	}
}

func TestJavaBypassFollowsNoProxy(t *testing.T) {
	for noProxy, want := range map[string]string{
		ownNoProxy:                      ownPatterns,
		"Search, app db_1,search":       "search|app|db_1",
		"corp.example,.svc,*.b.example": "corp.example|*.corp.example|*.svc|*.b.example",
		"10.2.3.4/15,192.0.2.6/31":      "10.2.*|10.3.*|192.0.2.6|192.0.2.7",
		"fd00::2,[fd00::3],*":           "[fd00::2]|[fd00::3]|*",
		`db:5432,fd00::/8,a|*,"b,c*,db`: "db",
	} {
		e := Environment{Env: map[string]string{javaVariable: "-ea"}}
		e.Bypass()
		e.MergeNoProxy(func(name string) string { return map[string]string{"no_proxy": noProxy}[name] })
		if got := e.Env[javaVariable]; got != "-ea -Dhttp.nonProxyHosts="+want || e.Env["NO_PROXY"] != e.Env["no_proxy"] {
			t.Errorf("%s: got %q, want the hosts %q", noProxy, e.Env, want)
		}
	}
}

func TestOwnNameIsBypassedUnlessItCouldCoverPublicHosts(t *testing.T) {
	var addrs []net.Addr
	for _, addr := range []string{"127.0.0.1", "172.17.0.2", "fe80::1", "fd00::2"} {
		addrs = append(addrs, &net.IPNet{IP: net.ParseIP(addr)})
	}
	for hostname, want := range map[string]string{
		"4f1c0de5a9b2": "4f1c0de5a9b2,", "Agent-0": "agent-0,", "sandbox": "sandbox,",
		"": "", "dev": "", "om": "", "443": "", "google": "", "example.com": "", "*,example": "",
	} {
		e := Environment{Env: map[string]string{}}
		e.BypassSelf(hostname, addrs)
		if got, want := e.Env["NO_PROXY"], want+"172.17.0.2,fd00::2"; got != want {
			t.Errorf("%q: got %q, want %q", hostname, got, want)
		}
	}
}
