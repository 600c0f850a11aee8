package upstream

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestGuardFollowsChangesOfMachineNetworks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			networks []netip.Prefix
			listErr  error
		)
		guard := &machineGuard{networks: func() ([]netip.Prefix, error) { return networks, listErr }}
		own := netip.MustParseAddr("93.184.216.5")
		sameSubnet := netip.MustParseAddr("93.184.216.6")
		remote := netip.MustParseAddr("93.184.217.5")
		all := []netip.Addr{own, sameSubnet, remote}
		if got := assert.Must(guard.vet(route{}, all))(t); len(got) != len(all) {
			t.Errorf("without any network, got %v, want all of %v", got, all)
		}

		networks = []netip.Prefix{netip.PrefixFrom(own, 24)}
		time.Sleep(networksMaxAge)
		if got, _ := guard.vet(route{}, all); len(got) != 1 || got[0].AddrPort().Addr() != remote {
			t.Errorf("got %v, want only %s", got, remote)
		}
		ownHost := assert.Must(allowlist.ParseHost(own.String()))(t)
		assert.ErrorContains(t, guard.checkHost(ownHost), "the proxy's own network")

		listErr = errors.New("no netlink")
		time.Sleep(networksMaxAge)
		_, err := guard.vet(route{}, []netip.Addr{remote})
		assert.ErrorContains(t, err, "no netlink")
	})
}

func TestMachineNetworksIncludeLoopback(t *testing.T) {
	networks := assert.Must(machineNetworks())(t)
	if !slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(netip.MustParseAddr("127.0.0.1")) }) {
		t.Errorf("got %v, want a network that contains 127.0.0.1", networks)
	}
}

func TestBackendMayBeANeighbourButNotThisMachine(t *testing.T) {
	list := func(text string) func() ([]netip.Prefix, error) {
		return func() (networks []netip.Prefix, _ error) {
			for field := range strings.FieldsSeq(text) {
				networks = append(networks, netip.MustParsePrefix(field))
			}
			return networks, nil
		}
	}
	guard := &machineGuard{networks: list("10.1.0.5/16 93.184.216.5/24 fd12::5/64 10.2.0.1/24"), loopbacks: list("10.2.0.1/24")}
	r := route{backend: assert.Must(allowlist.ParseBackend("npm.corp.test", "https://nexus.corp.test"))(t)}
	for text, want := range map[string]bool{
		"10.1.0.6": true, "93.184.216.6": true, "fd12::6": true,
		"10.1.0.5": false, "64:ff9b::10.1.0.5": false, "93.184.216.5": false, "fd12::5": false, "10.2.0.9": false,
	} {
		if _, err := guard.vet(r, []netip.Addr{netip.MustParseAddr(text)}); (err == nil) != want {
			t.Errorf("%s: got %v, want it to pass: %t", text, err, want)
		}
	}
}
