package allowlist_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func isReserved(err error) bool {
	_, ok := errors.AsType[*allowlist.ReservedError](err)
	return ok
}

func lastAddr(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}

func TestGuardRefusesBothEndsOfEveryRange(t *testing.T) {
	for text := range strings.FieldsSeq(`
		0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
		192.31.196.0/24 192.52.193.0/24 192.88.99.0/24 192.168.0.0/16 192.175.48.0/24 198.18.0.0/15 198.51.100.0/24
		203.0.113.0/24 224.0.0.0/4 240.0.0.0/4 168.63.129.16/32 100.100.100.200/32
		::/96 ::ffff:0:0/96 ::ffff:8.8.8.8/128 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001:db8::/32 2002::/16
		2620:4f:8000::/48 3fff::/20 5f00::/16 fc00::/7 fd00:ec2::254/128 fe80::/10 fec0::/10 ff00::/8
		64:ff9b::7f00:0/104 64:ff9b::a9fe:0/112 2002:7f00:1::/48 2001:0:4136:e378:8000:63bf:3fff:fdd2/128`) {
		prefix := netip.MustParsePrefix(text)
		for _, addr := range []netip.Addr{prefix.Addr(), lastAddr(prefix)} {
			if _, err := (allowlist.Guard{}).Vet(addr, 443); !isReserved(err) {
				t.Errorf("Vet(%s) = %v, want it reserved", addr, err)
			}
		}
	}
	for _, addr := range []netip.Addr{{}, netip.MustParseAddr("fe80::1%eth0"), netip.MustParseAddr("2606:4700::1%eth0")} {
		if _, err := (allowlist.Guard{}).Vet(addr, 443); !isReserved(err) {
			t.Errorf("Vet(%s) = %v, want it reserved", addr, err)
		}
	}
}

func TestGuardAcceptsTheNeighboursOfRanges(t *testing.T) {
	for text := range strings.FieldsSeq(`
		1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 168.63.129.17 169.253.255.255
		172.15.255.255 172.32.0.0 192.0.1.0 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255
		2001:200:: 2001:4860:4860::8888 2003:: 2606:4700::1111 64:ff9b::5db8:d822`) {
		want := netip.AddrPortFrom(netip.MustParseAddr(text), 443)
		if got, err := (allowlist.Guard{}).Vet(want.Addr(), 443); err != nil || got.AddrPort() != want {
			t.Errorf("Vet(%s) = %v, %v, want it to pass", text, got.AddrPort(), err)
		}
	}
}

func TestGuardRefusesLocalAndMetadataNames(t *testing.T) {
	for name, want := range map[string]bool{
		"localhost": true, "LOCALHOST.": true, "a.b.localhost": true, "printer.local": true, "metadata.google.internal": true,
		"metadata": true, "metadata.goog": true, "instance-data": true, "metadata.tencentyun.com": true,
		"localhost.example.com": false, "notlocal": false, "internal.example.com": false, "metadata.example.com": false,
	} {
		if got := isReserved(allowlist.Guard{}.CheckHost(mustTarget(t, name).Host)); got != want {
			t.Errorf("%s reserved: %t, want %t", name, got, want)
		}
	}
}

func TestGuardWithAddsRangesToACopy(t *testing.T) {
	base := allowlist.Guard{}.With("office", netip.MustParsePrefix("203.0.114.9/24"))
	wider := base.With("lab", netip.MustParsePrefix("::ffff:203.0.115.0/120"))
	for _, text := range []string{"127.0.0.1", "203.0.114.200", "64:ff9b::cb00:7201", "203.0.115.1"} {
		if _, err := wider.Vet(netip.MustParseAddr(text), 80); !isReserved(err) {
			t.Errorf("Vet(%s) = %v, want it reserved", text, err)
		}
	}
	_, err := base.Vet(netip.MustParseAddr("203.0.114.1"), 80)
	assert.ErrorContains(t, err, "203.0.114.0/24", "office")
	if _, err := base.Vet(netip.MustParseAddr("203.0.115.1"), 80); err != nil {
		t.Errorf("With changed the guard that it was called on: %v", err)
	}
}
