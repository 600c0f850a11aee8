package sidecar

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func prefixes(text string) (all []netip.Prefix) {
	for word := range strings.FieldsSeq(text) {
		all = append(all, netip.MustParsePrefix(word))
	}
	return all
}

func TestListenersSeparateSandboxesFromOtherPeers(t *testing.T) {
	n := Network(prefixes("10.1.0.0/24 fd00:1::/64"))
	inside, outside := n.AcceptSandboxes(nil, nil).(filteredListener), n.RejectSandboxes(nil, nil).(filteredListener)
	for peer, want := range map[string][2]bool{
		"10.1.0.7": {true, false}, "fd00:1::7": {true, false}, "fe80::7%eth0": {false, false},
		"10.2.0.7": {false, true}, "::1": {false, true}, "169.254.1.1": {false, true}, // A node's health probes may come from the last address.
	} {
		if addr := netip.MustParseAddr(peer); want != [2]bool{inside.accepts(addr), outside.accepts(addr)} {
			t.Errorf("%s: want the two sides to admit it %v", peer, want)
		}
	}
	if !n.Contains(netip.MustParseAddr("::ffff:10.1.0.7")) || outside.accepts(netip.Addr{}) {
		t.Error("a mapped or unknown address is not treated as a sandbox's")
	}
}

func TestNetworkMustCoverAllAddressesOfLink(t *testing.T) {
	links := []Link{nil, prefixes("10.9.0.2/16"), prefixes("10.1.0.2/24 fd00:1::2/64"), prefixes("10.2.0.2/24")}
	own := assert.Must(Network(prefixes("10.2.0.0/16 10.1.0.0/24 fd00:1::/48")).MatchingLinks(links))(t)
	if got, want := fmt.Sprint(own), "[[10.2.0.2/24] [10.1.0.2/24 fd00:1::2/64]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for network, missing := range map[string]string{"10.1.0.0/24": "fd00:1::/64", "10.2.0.128/25": "10.2.0.0/24"} {
		_, err := Network(prefixes(network)).MatchingLinks(links)
		assert.ErrorContains(t, err, missing)
	}
}
