package filter_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// reservedHosts has reserved addresses and names in many spellings. The simulated network has none
// of them, so a dial would fail the test without reaching anything.
var reservedHosts = strings.Fields(`
	127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0 0.0.0.0 127.0.0.1. [::] [::1] [fe80::1%eth0] [fe80::1%25eth0]
	[::ffff:127.0.0.1] [::127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::] [2001:0:4136:e378:8000:63bf:3fff:fdd2]
	169.254.169.254 0xa9fea9fe [fd00:ec2::254] 168.63.129.16 100.100.100.200 10.0.0.1 192.168.1.1 224.0.0.1 255.255.255.255
	localhost LocalHost. a.localhost printer.local metadata.google.internal metadata metadata.goog instance-data metadata.tencentyun.com`)

func TestAReservedHostIsRefusedWithNoPromptLookupOrDial(t *testing.T) {
	f := newFixture(t)
	// The second session has rules that the guard would not let a user add.
	for _, s := range []*sandbox{f.newHoldingSandbox(), f.newSandbox("*:*", "127.0.0.1:*", "localhost:*")} {
		for _, host := range reservedHosts {
			t.Log(host)
			for _, line := range []string{
				"CONNECT " + host + ":443",
				"CONNECT " + host + ":80",
				"GET http://" + host + ":3129/",
				"GET https://" + host + "/",
			} {
				s.doRaw(line).wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "cannot allow")
			}
		}
		s.wantNothingPending()
	}
	f.AssertNoTraffic()
	f.wantRecords(repeatReason(filter.ReservedAddress, 8*len(reservedHosts))...)
}

func TestAllowedNameThatResolvesToReservedAddressIsRefused(t *testing.T) {
	f := newFixture(t, func(_ *fixture, c *filter.Config) {
		c.Guard = c.Guard.With("office", netip.MustParsePrefix("203.0.114.0/24"))
	})
	s := f.newCredentialSandbox(f.claude, "example.com")
	for _, addr := range []string{
		"127.0.0.1",
		"::1",
		"::ffff:10.0.0.1",
		"169.254.169.254",
		"64:ff9b::a00:1",
		"fe80::1%eth0",
		"203.0.114.7",
	} {
		f.SetAddrs("example.com", addr)
		f.SetAddrs(anthropicHost, addr)
		for _, res := range []response{
			s.doRaw("CONNECT example.com:443"),
			s.get("http://example.com/"),
			s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()),
		} {
			res.wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
		}
	}
	s.wantNothingPending()
	if len(f.Dials()) > 0 {
		t.Errorf("dialled %v", f.Dials())
	}
}

func TestReservedAddressFromVPNResolverSuggestsDNSServers(t *testing.T) {
	f := newFixture(t)
	f.SetAddrs("example.com", "198.18.0.5")
	f.newSandbox("example.com").doRaw("CONNECT example.com:443").
		wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "198.18.0.0/15", "dns.servers")
	assert.Contains(t, f.waitForRecords(1)[0].Detail, "198.18.0.5", "198.18.0.0/15", "dns.servers")
	assert.Contains(t, f.logs.All()[0].ContextMap()["detail"].(string), "198.18.0.0/15", "dns.servers")
}

func TestOnlyAVettedAddressIsEverDialled(t *testing.T) {
	public := netip.MustParseAddr("93.184.216.34")
	loopback := netip.MustParseAddr("127.0.0.1")
	for name, c := range map[string]struct {
		first []netip.Addr
		err   error
		want  filter.Reason
	}{
		"public, then loopback":   {first: []netip.Addr{public}},
		"both, then loopback":     {first: []netip.Addr{loopback, public, loopback}},
		"an error, then loopback": {err: errors.New("try again"), want: filter.DNSError},
		"nothing, then loopback":  {want: filter.DNSError},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.TCP(public.String(), 7, func(*net.TCPConn) {})
			// The name's DNS answer changes after the first lookup, as in a rebinding attack.
			var asked atomic.Bool
			f.SetLookupFunc("example.com", func() ([]netip.Addr, error) {
				if asked.Swap(true) {
					return []netip.Addr{loopback}, nil
				}
				return c.first, c.err
			})
			s := f.newSandbox("example.com:7")
			for range 2 {
				conn := s.dial().send(s.formatRequest("CONNECT example.com:7"))
				conn.responseTo(http.MethodConnect)
				assert.NoError(t, conn.Close())
			}
			f.wantRecords(c.want, filter.ReservedAddress)
			if slices.ContainsFunc(f.Dials(), func(a netip.AddrPort) bool { return a.Addr() != public }) {
				t.Errorf("dialled %v", f.Dials())
			}
		})
	}
}

func TestPublicIPAddressNeedsItsOwnRule(t *testing.T) {
	f := newFixture(t)
	for _, host := range []string{"93.184.216.34", "64:ff9b::5db8:d822"} {
		f.HTTPS(host, testnet.TextHandler("hello"))
		url := "https://" + net.JoinHostPort(host, "443") + "/"
		assert.ErrorContains(t, f.newSandbox("*").get(url).err, "Forbidden")
		f.newSandbox(host).get(url).wantStatus(t, http.StatusOK, "hello")
	}
	if len(f.Lookups()) > 0 {
		t.Errorf("looked up %q", f.Lookups())
	}
}

func TestUnresponsiveAddressesDoNotDelayWorkingOne(t *testing.T) {
	f := newFixture(t)
	dead := []string{"2606:2800::1", "2606:2800::2", "2606:2800::3"}
	abandoned := make(chan error, len(dead))
	for _, addr := range dead {
		f.Route(addr, 7, func(ctx context.Context) (net.Conn, error) {
			<-ctx.Done()
			abandoned <- ctx.Err()
			return nil, ctx.Err()
		})
	}
	f.TCP("93.184.216.34", 7, echo)
	f.SetAddrs("example.com", append(dead, "93.184.216.34")...)

	f.newSandbox("example.com:7").connect("example.com:7").send("ping").wantBytes("ping")
	if err := assert.Receive(t, "the dead dial", abandoned); !errors.Is(err, context.Canceled) || f.Dials()[1].Addr().Is6() {
		t.Errorf("dialled %v, and the first ended with %v; want IPv4 second, while the first still waited", f.Dials(), err)
	}
}

func TestLookupAndConnectFailuresGet502Or504(t *testing.T) {
	f := newFixture(t)
	f.SetLookupFunc("slow.test", func() ([]netip.Addr, error) { return nil, &net.DNSError{IsTimeout: true} })
	f.Route("closed.test", 443, func(context.Context) (net.Conn, error) { return nil, errors.New("connection refused") })
	f.Route("mute.test", 443, func(context.Context) (net.Conn, error) { return nil, context.DeadlineExceeded })
	s := f.newSandbox("*.test")
	for _, form := range []string{"CONNECT HOST:443", "GET https://HOST/"} {
		send := func(host string) response { return s.doRaw(strings.Replace(form, "HOST", host, 1)) }
		send("unknown.test").wantRefusal(t, http.StatusBadGateway, filter.DNSError)
		send("slow.test").wantRefusal(t, http.StatusGatewayTimeout, filter.DNSError)
		send("closed.test").wantRefusal(t, http.StatusBadGateway, filter.ConnectError)
		send("mute.test").wantRefusal(t, http.StatusGatewayTimeout, filter.ConnectError)
	}
}
