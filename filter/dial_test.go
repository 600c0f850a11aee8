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
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var reservedHosts = strings.Fields(`
	127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0 0.0.0.0 127.0.0.1. [::] [::1] [fe80::1%eth0] [fe80::1%25eth0]
	[::ffff:127.0.0.1] [::127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::] [2001:0:4136:e378:8000:63bf:3fff:fdd2]
	169.254.169.254 0xa9fea9fe [fd00:ec2::254] 168.63.129.16 100.100.100.200 10.0.0.1 192.168.1.1 224.0.0.1 255.255.255.255
	localhost LocalHost. a.localhost printer.local metadata.google.internal metadata metadata.goog instance-data metadata.tencentyun.com`)

func TestAReservedHostIsRefusedWithNoPromptLookupOrDial(t *testing.T) {
	r := newRig(t)
	// The allowlist takes even rules that the guard would not let anyone make.
	for _, s := range []*sandbox{r.open(time.Hour, nil), r.sandbox("*:*", "127.0.0.1:*", "localhost:*")} {
		for _, host := range reservedHosts {
			t.Log(host)
			for _, line := range []string{"CONNECT " + host + ":443", "CONNECT " + host + ":80", "GET http://" + host + ":3129/", "GET https://" + host + "/"} {
				s.ask(line).wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "cannot allow")
			}
		}
		s.wantNothingPending()
	}
	r.WantSilence()
	r.wantRecords(repeat(filter.ReservedAddress, 8*len(reservedHosts))...)
}

func TestAReservedAddressBehindAnAllowedNameIsRefused(t *testing.T) {
	r := newRig(t, func(_ *rig, c *filter.Config) {
		c.Guard = c.Guard.With("office", netip.MustParsePrefix("203.0.114.0/24"))
	})
	s := r.sandboxWith(r.claude, "example.com")
	for _, addr := range []string{"127.0.0.1", "::1", "::ffff:10.0.0.1", "169.254.169.254", "64:ff9b::a00:1", "fe80::1%eth0", "203.0.114.7"} {
		r.Answer("example.com", addr)
		r.Answer(anthropic, addr)
		for _, a := range []answer{s.ask("CONNECT example.com:443"), s.get("http://example.com/"), s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn())} {
			a.wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
		}
	}
	if s.wantNothingPending(); len(r.Dials()) > 0 {
		t.Errorf("dialled %v", r.Dials())
	}
}

func TestAVPNsAnswerGetsAHint(t *testing.T) {
	r := newRig(t)
	r.Answer("example.com", "198.18.0.5")
	r.sandbox("example.com").ask("CONNECT example.com:443").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "198.18.0.0/15", "dns.servers")
	testnet.WantText(t, r.complete(1)[0].Detail, "198.18.0.5", "198.18.0.0/15", "dns.servers")
	testnet.WantText(t, r.logs.All()[0].ContextMap()["detail"].(string), "198.18.0.0/15", "dns.servers")
}

func TestOnlyAVettedAddressIsEverDialled(t *testing.T) {
	public, loopback := netip.MustParseAddr("93.184.216.34"), netip.MustParseAddr("127.0.0.1")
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
			r := newRig(t)
			r.TCP(public.String(), 7, func(*net.TCPConn) {})
			var asked atomic.Bool
			r.AnswerWith("example.com", func() ([]netip.Addr, error) {
				if asked.Swap(true) {
					return []netip.Addr{loopback}, nil
				}
				return c.first, c.err
			})
			s := r.sandbox("example.com:7")
			for range 2 {
				w := s.dial().send(s.head("CONNECT example.com:7"))
				w.answerTo(http.MethodConnect)
				testnet.Check(t, w.Close())
			}
			r.wantRecords(c.want, filter.ReservedAddress)
			if slices.ContainsFunc(r.Dials(), func(a netip.AddrPort) bool { return a.Addr() != public }) {
				t.Errorf("dialled %v", r.Dials())
			}
		})
	}
}

func TestPublicLiteralsPassWithTheirOwnRule(t *testing.T) {
	r := newRig(t)
	for _, host := range []string{"93.184.216.34", "64:ff9b::5db8:d822"} {
		r.HTTPS(host, testnet.Says("hello"))
		url := "https://" + net.JoinHostPort(host, "443") + "/"
		testnet.WantError(t, r.sandbox("*").get(url).err, "Forbidden")
		r.sandbox(host).get(url).want(t, http.StatusOK, "hello")
	}
	if len(r.Lookups()) > 0 {
		t.Errorf("looked up %q", r.Lookups())
	}
}

func TestDeadAddressesDoNotHoldUpALiveOne(t *testing.T) {
	r := newRig(t)
	dead := []string{"2606:2800::1", "2606:2800::2", "2606:2800::3"}
	abandoned := make(chan error, len(dead))
	for _, addr := range dead {
		r.Route(addr, 7, func(ctx context.Context) (net.Conn, error) {
			<-ctx.Done()
			abandoned <- ctx.Err()
			return nil, ctx.Err()
		})
	}
	r.TCP("93.184.216.34", 7, echo)
	r.Answer("example.com", append(dead, "93.184.216.34")...)

	r.sandbox("example.com:7").connect("example.com:7").send("ping").wantText("ping")
	if err := testnet.Receive(t, "the dead dial", abandoned); !errors.Is(err, context.Canceled) || r.Dials()[1].Addr().Is6() {
		t.Errorf("dialled %v, and the first ended with %v; want IPv4 second, while the first still waited", r.Dials(), err)
	}
}

func TestARedirectGoesToTheClient(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", http.RedirectHandler("http://other.test/next", http.StatusFound).ServeHTTP)
	s := r.sandbox("example.com")
	s.get("http://example.com/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "other.test")
	if records := r.wantRecords("", filter.NotAllowed); records[0].Status != http.StatusFound || !slices.Equal(r.Lookups(), []string{"example.com"}) {
		t.Errorf("recorded %+v and looked up %q", records, r.Lookups())
	}
}

func TestFailuresToReachAHost(t *testing.T) {
	r := newRig(t)
	r.AnswerWith("slow.test", func() ([]netip.Addr, error) { return nil, &net.DNSError{IsTimeout: true} })
	r.Route("closed.test", 443, func(context.Context) (net.Conn, error) { return nil, errors.New("connection refused") })
	r.Route("mute.test", 443, func(context.Context) (net.Conn, error) { return nil, context.DeadlineExceeded })
	s := r.sandbox("*.test")
	for _, form := range []string{"CONNECT HOST:443", "GET https://HOST/"} {
		ask := func(host string) answer { return s.ask(strings.Replace(form, "HOST", host, 1)) }
		ask("unknown.test").wantRefusal(t, http.StatusBadGateway, filter.DNSError)
		ask("slow.test").wantRefusal(t, http.StatusGatewayTimeout, filter.DNSError)
		ask("closed.test").wantRefusal(t, http.StatusBadGateway, filter.ConnectError)
		ask("mute.test").wantRefusal(t, http.StatusGatewayTimeout, filter.ConnectError)
	}
}
