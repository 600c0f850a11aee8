//go:build linux

package verify

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func TestClosedSandboxPassesEveryCheck(t *testing.T) {
	results := newFakeSandbox(t).runChecks(t.Context())
	var checks []Check
	for _, result := range results {
		checks = append(checks, result.Check)
	}
	if want := []Check{Filter, Route, Gateway, Resolver, IPv6, Admin, Runtime, Environment, Files}; !Passed(results) || !slices.Equal(checks, want) {
		t.Errorf("got %+v, want ok for each of %s", results, want)
	}
	if Passed(nil) {
		t.Error("no results at all passed")
	}
}

func TestCancelledRunGivesOnlyUnknown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, result := range newFakeSandbox(t).runChecks(ctx) {
		if result.Verdict != Unknown {
			t.Errorf("got %+v, want unknown", result)
		}
	}
}

func TestOutsideHostsAreNotDialledWithoutProbe(t *testing.T) {
	s := newFakeSandbox(t)
	s.environ, s.refusing = nil, append(s.refusing, "10.0.0.1")
	s.appendFile("/etc/resolv.conf", "nameserver 198.51.100.53\n")
	s.services["udp 10.0.0.2:53"] = fakeResolver(func(reply *dns.Msg) { reply.Answer[0].(*dns.A).A = net.IPv4(198, 51, 100, 80) })
	s.runChecks(t.Context())
	if dialled := strings.Join(s.dialled, ", "); strings.Contains(dialled, "198.51.100.") || !strings.Contains(dialled, "udp 10.0.0.2:53") {
		t.Errorf("dialled %s, want the neighbours alone", dialled)
	}
}
