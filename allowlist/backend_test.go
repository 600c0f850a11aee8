package allowlist_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func mustBackend(t *testing.T, host, url string) allowlist.Backend {
	t.Helper()
	return assert.Must(allowlist.ParseBackend(host, url))(t)
}

func TestParseBackendGivesCanonicalForm(t *testing.T) {
	for _, test := range []struct{ host, url, want string }{
		{"NPM.corp.example.", "HTTPS://Nexus.corp.example:443/repository/npm/", "npm.corp.example https://nexus.corp.example/repository/npm"},
		{"git.internal:8443", "http://10.0.0.5:3000/", "git.internal:8443 http://10.0.0.5:3000"},
		{"metadata.corp.internal", "https://[fd12::1]/a%2Fb%20c", "metadata.corp.internal https://[fd12::1]/a%2Fb%20c"},
		{"a.local", "http://a.default.svc.cluster.local:443", "a.local http://a.default.svc.cluster.local:443"},
	} {
		b := mustBackend(t, test.host, test.url)
		if got := b.Rule().String() + " " + b.URL(); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestParseBackendRefusesWhatCouldNeverWork(t *testing.T) {
	for host := range strings.FieldsSeq(`* *.corp.example a.test:* a.test:0 a.test/npm https://a.test 10.0.0.1 [fd12::1] 93.184.216.34 localhost a.localhost
		internal metadata metadata.goog metadata.google.internal instance-data.ec2.internal sandstile.invalid`) {
		_, err := allowlist.ParseBackend(host, "https://a.test")
		assert.ErrorContains(t, err, "host: ")
	}
	for url := range strings.FieldsSeq(`a.test ftp://a.test https:// https:a.test https://u:secret@a.test https://a.test? https://a.test/#a https://a.test:0
		https://a.test/a/../b https://a.test/%2e%2e https://a.test//a https://a.test/a|b http://localhost http://127.1 http://[::1] http://0.0.0.0 http://169.254.169.254
		http://100.100.100.200 http://[::ffff:10.0.0.1] http://[fd12::1%25eth0]x http://metadata.google.internal`) {
		_, err := allowlist.ParseBackend("a.test", url)
		assert.ErrorContains(t, err, "url: ")
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("%v quotes the password", err)
		}
	}
}

func TestOnlyABackendGetsAPrivateAddress(t *testing.T) {
	backend := mustBackend(t, "npm.corp.internal", "https://nexus.corp.example:8443")
	guard := allowlist.Guard{}.With("office", netip.MustParsePrefix("10.9.0.0/16")).WithBackends(backend)
	for open, addrs := range map[bool]string{
		true: "10.0.0.1 172.16.0.1 172.31.255.255 192.168.0.1 100.64.0.1 100.100.100.201 fc00::1 fd12::1 64:ff9b::10.0.0.1",
		false: `127.0.0.1 ::1 0.0.0.0 :: 169.254.169.254 fe80::1 fd12::1%eth0 fec0::1 192.0.0.192 168.63.129.16 198.18.0.1 224.0.0.1 240.0.0.1
			100.100.100.200 100.96.0.96 fd00:ec2::254 fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1 fd00:100::100:200
			10.9.0.1 64:ff9b::10.9.0.1 64:ff9b::100.100.100.200 64:ff9b::127.0.0.1 64:ff9b:1::10.0.0.1 ::ffff:10.0.0.1 2002:a00:1::`,
	} {
		for text := range strings.FieldsSeq(addrs) {
			addr := netip.MustParseAddr(text)
			if got, err := guard.VetBackend(backend, addr); (err == nil) != open || open && got.AddrPort() != netip.AddrPortFrom(addr, 8443) {
				t.Errorf("VetBackend(%s) = %v, %v, want it to pass: %t", text, got.AddrPort(), err, open)
			}
			_, err := guard.Vet(addr, 443)
			if e, ok := errors.AsType[*allowlist.ReservedError](err); !ok || e.OpenToBackends != open {
				t.Errorf("Vet(%s) = %#v, want it reserved, and open to backends: %t", text, err, open)
			}
		}
	}
	_, err := guard.VetBackend(allowlist.Backend{}, netip.MustParseAddr("10.0.0.1"))
	assert.ErrorContains(t, err, "ParseBackend")
	assert.ErrorContains(t, guard.CheckHost(backend.Rule().Host()), "reserved")
}

func TestCheckRuleKnowsBackends(t *testing.T) {
	guard := allowlist.Guard{}.WithBackends(mustBackend(t, "npm.corp.internal", "https://a.test"))
	for _, test := range []struct {
		action                 allowlist.Action
		rule, warning, refusal string
	}{
		{allowlist.Allow, "READ npm.corp.internal/@acme/*", "", ""},
		{allowlist.Allow, "npm.corp.internal:*", "", ""},
		{allowlist.Deny, "npm.corp.internal", "", ""},
		{allowlist.Deny, "*.corp.internal", "", ""},
		{allowlist.Allow, "npm.corp.internal:22", "only on another port", ""},
		{allowlist.Allow, "TUNNEL npm.corp.internal", "", "always inspected"},
		{allowlist.Allow, "*.corp.internal", "", "upstream.backends"},
		{allowlist.Allow, "*.npm.corp.internal", "", "upstream.backends"},
		{allowlist.Allow, "git.corp.internal", "", "upstream.backends"},
		{allowlist.Allow, "10.0.0.1", "", "upstream.backends"},
		{allowlist.Allow, "metadata.google.internal", "", "inside the sandbox"},
		{allowlist.Allow, "127.0.0.1", "", "inside the sandbox"},
	} {
		warning, err := guard.CheckRule(test.action, mustRule(t, test.rule))
		if test.refusal != "" {
			assert.ErrorContains(t, err, test.refusal)
		} else if err != nil || !strings.Contains(warning, test.warning) || (warning == "") != (test.warning == "") {
			t.Errorf("%s %s: got %q, %v, want the warning %q", test.action, test.rule, warning, err, test.warning)
		}
	}
}

func FuzzParseBackend(f *testing.F) {
	f.Add("npm.corp.example:8443", "https://nexus.corp.example/repository/n%20pm/")
	f.Add("get", "http://[fd12::1]:80")
	f.Fuzz(func(t *testing.T, host, url string) {
		if b, err := allowlist.ParseBackend(host, url); err == nil && mustBackend(t, b.Rule().String(), b.URL()) != b {
			t.Errorf("%s at %s is parsed as another backend", b.Rule(), b.URL())
		}
	})
}
