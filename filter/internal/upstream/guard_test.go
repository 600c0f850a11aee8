package upstream

import (
	"errors"
	"net/netip"
	"slices"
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
		if got := assert.Must(guard.vet(all, 443))(t); len(got) != len(all) {
			t.Errorf("without any network, got %v, want all of %v", got, all)
		}

		networks = []netip.Prefix{netip.PrefixFrom(own, 24)}
		time.Sleep(networksMaxAge)
		if got := assert.Must(guard.vet(all, 443))(t); len(got) != 1 || got[0].AddrPort().Addr() != remote {
			t.Errorf("got %v, want only %s", got, remote)
		}
		ownHost := assert.Must(allowlist.ParseHost(own.String()))(t)
		assert.ErrorContains(t, guard.checkHost(ownHost), "the proxy's own network")

		listErr = errors.New("no netlink")
		time.Sleep(networksMaxAge)
		_, err := guard.vet([]netip.Addr{remote}, 443)
		assert.ErrorContains(t, err, "no netlink")
	})
}

func TestMachineNetworksIncludeLoopback(t *testing.T) {
	networks := assert.Must(machineNetworks())(t)
	if !slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(netip.MustParseAddr("127.0.0.1")) }) {
		t.Errorf("got %v, want a network that contains 127.0.0.1", networks)
	}
}
