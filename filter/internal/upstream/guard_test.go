package upstream

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestTheGuardFollowsTheMachinesNetworks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			networks []netip.Prefix
			listErr  error
		)
		guard := &machineGuard{networks: func() ([]netip.Prefix, error) { return networks, listErr }}
		own, neighbour, far := netip.MustParseAddr("93.184.216.5"), netip.MustParseAddr("93.184.216.6"), netip.MustParseAddr("93.184.217.5")
		all := []netip.Addr{own, neighbour, far}
		if got := testnet.Must(guard.vet(all, 443))(t); len(got) != len(all) {
			t.Errorf("on no network, only %v pass", got)
		}

		networks = []netip.Prefix{netip.PrefixFrom(own, 24)}
		time.Sleep(networksMaxAge)
		if got := testnet.Must(guard.vet(all, 443))(t); len(got) != 1 || got[0].AddrPort().Addr() != far {
			t.Errorf("%v pass, want only %s", got, far)
		}
		testnet.WantError(t, guard.checkHost(testnet.Must(allowlist.ParseHost(own.String()))(t)), "the proxy's own network")

		listErr = errors.New("no netlink")
		time.Sleep(networksMaxAge)
		_, err := guard.vet([]netip.Addr{far}, 443)
		testnet.WantError(t, err, "no netlink")
	})
}

func TestMachineNetworksHoldLoopback(t *testing.T) {
	networks := testnet.Must(machineNetworks())(t)
	if !slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(netip.MustParseAddr("127.0.0.1")) }) {
		t.Errorf("got %v", networks)
	}
}
