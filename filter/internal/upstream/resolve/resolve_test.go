package resolve_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/sandstile/sandstile/filter/internal/upstream/resolve"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A zone answers every A query with its records, and every AAAA query with none.
type zone struct {
	records []string
	edit    func(w dns.ResponseWriter, reply *dns.Msg) // optional
	asked   atomic.Int64                               // for A
}

func (z *zone) serve(t *testing.T) netip.AddrPort {
	var records []dns.RR
	for _, text := range z.records {
		records = append(records, testnet.Must(dns.NewRR(text))(t))
	}
	return testnet.ServeDNS(t, func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if query.Question[0].Qtype == dns.TypeA {
			z.asked.Add(1)
			if reply.Answer = records; z.edit != nil {
				z.edit(w, reply)
			}
		}
		_ = w.WriteMsg(reply)
	})
}

func resolver(t *testing.T, servers ...netip.AddrPort) *resolve.Resolver {
	r := resolve.New(servers)
	t.Cleanup(r.Close)
	return r
}

func wantAddrs(t *testing.T, r *resolve.Resolver, want string) {
	t.Helper()
	if got, err := r.Lookup(t.Context(), "a.test."); err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v, want %s", got, err, want)
	}
}

func TestBothFamiliesAreAsked(t *testing.T) {
	network := testnet.New(t)
	network.Answer("a.test", "93.184.216.1", "2606:2800::1")
	wantAddrs(t, resolver(t, network.DNSServer()), "[2606:2800::1 93.184.216.1]")
}

func TestOnlyTheAskedNameAndItsAliasesCount(t *testing.T) {
	z := &zone{records: []string{"stranger.test. 60 A 9.9.9.9", "c.test. 60 A 93.184.216.1", "A.test. 60 CNAME b.test.", "b.test. 60 CNAME c.test."}}
	wantAddrs(t, resolver(t, z.serve(t)), "[93.184.216.1]")

	loop := &zone{records: []string{"a.test. 60 CNAME b.test.", "b.test. 60 CNAME a.test."}}
	_, err := resolver(t, loop.serve(t)).Lookup(t.Context(), "a.test.")
	testnet.WantError(t, err, "no such host")
}

func TestATruncatedAnswerIsAskedAgainOverTCP(t *testing.T) {
	z := &zone{records: []string{"a.test. 60 A 93.184.216.1", "a.test. 60 A 93.184.216.2"}, edit: func(w dns.ResponseWriter, reply *dns.Msg) {
		if w.RemoteAddr().Network() == "udp" {
			reply.Truncated, reply.Answer = true, reply.Answer[:1]
		}
	}}
	wantAddrs(t, resolver(t, z.serve(t)), "[93.184.216.1 93.184.216.2]")
}

func TestAServerThatIsOfNoUseIsPassedOver(t *testing.T) {
	for want, edit := range map[string]func(dns.ResponseWriter, *dns.Msg){
		"SERVFAIL":         func(_ dns.ResponseWriter, reply *dns.Msg) { reply.Rcode = dns.RcodeServerFailure },
		"another question": func(_ dns.ResponseWriter, reply *dns.Msg) { reply.Question[0].Name = "b.test." },
	} {
		bad, good := (&zone{records: []string{"a.test. 60 A 9.9.9.9"}, edit: edit}).serve(t), &zone{records: []string{"a.test. 60 A 93.184.216.1"}}
		wantAddrs(t, resolver(t, bad, good.serve(t)), "[93.184.216.1]")
		_, err := resolver(t, bad).Lookup(t.Context(), "a.test.")
		testnet.WantError(t, err, want)
	}
}

func TestAnAnswerIsKeptForItsShortestTTL(t *testing.T) {
	long := &zone{records: []string{"a.test. 600 A 93.184.216.1"}}
	r := resolver(t, long.serve(t))
	var lookups sync.WaitGroup
	for range 50 {
		lookups.Go(func() { wantAddrs(t, r, "[93.184.216.1]") })
	}
	lookups.Wait()
	if wantAddrs(t, r, "[93.184.216.1]"); long.asked.Load() != 1 {
		t.Errorf("asked %d times, want once", long.asked.Load())
	}

	short := &zone{records: []string{"a.test. 1 CNAME b.test.", "b.test. 600 A 93.184.216.1"}}
	r = resolver(t, short.serve(t))
	testnet.Eventually(t, "the alias to expire", func() bool {
		wantAddrs(t, r, "[93.184.216.1]")
		return short.asked.Load() == 2
	})
}

func TestAMissingNameIsKeptOnlyWithAnSOA(t *testing.T) {
	soa := testnet.Must(dns.NewRR("test. 600 SOA ns.test. admin.test. 1 1 1 1 600"))(t)
	for want, authority := range map[int64][]dns.RR{1: {soa}, 2: nil} {
		z := &zone{edit: func(_ dns.ResponseWriter, reply *dns.Msg) { reply.Rcode, reply.Ns = dns.RcodeNameError, authority }}
		r := resolver(t, z.serve(t))
		for range 2 {
			_, err := r.Lookup(t.Context(), "a.test.")
			if dnsErr, ok := errors.AsType[*net.DNSError](err); !ok || !dnsErr.IsNotFound {
				t.Errorf("got %v, want no such host", err)
			}
		}
		if z.asked.Load() != want {
			t.Errorf("asked %d times, want %d", z.asked.Load(), want)
		}
	}
}

func TestDroppedAAAAQueriesDoNotFailALookup(t *testing.T) {
	network := testnet.New(t)
	network.Answer("a.test", "93.184.216.1")
	wantAddrs(t, resolver(t, testnet.ServeDNS(t, func(w dns.ResponseWriter, query *dns.Msg) {
		if query.Question[0].Qtype == dns.TypeA {
			network.ServeDNS(w, query)
		}
	})), "[93.184.216.1]")
}

func TestCancellingInterruptsALookup(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	silent := testnet.ServeDNS(t, func(dns.ResponseWriter, *dns.Msg) { cancel() })
	if _, err := resolver(t, silent).Lookup(ctx, "a.test."); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

func TestTheSystemsAnswersAreKeptForAMomentAndItsFailuresNot(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("its resolver cannot be pointed at a test server")
	}
	var failing atomic.Bool
	z := &zone{records: []string{"a.test. 60 A 93.184.216.1"}, edit: func(_ dns.ResponseWriter, reply *dns.Msg) {
		if failing.Load() {
			reply.Answer, reply.Rcode = nil, dns.RcodeNameError
		}
	}}
	server := z.serve(t)
	system := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.String())
	}}
	r := resolve.System(system.LookupNetIP)
	defer r.Close()

	const lookups = 100
	for range lookups {
		wantAddrs(t, r, "[93.184.216.1]")
	}
	if asked := z.asked.Load(); asked == lookups {
		t.Errorf("the server was asked %d times", asked)
	}
	failing.Store(true)
	testnet.Eventually(t, "the answer to expire", func() bool {
		_, err := r.Lookup(t.Context(), "a.test.")
		return err != nil
	})
	failing.Store(false)
	wantAddrs(t, r, "[93.184.216.1]")
}

func TestOnlyTheFirstAddressesOfEachFamilyAreKept(t *testing.T) {
	var many []netip.Addr
	for i := range byte(200) {
		many = append(many, netip.AddrFrom4([4]byte{93, 184, 216, i}))
	}
	many = append(many, netip.MustParseAddr("2606:2800::1"))
	r := resolve.System(func(context.Context, string, string) ([]netip.Addr, error) { return many, nil })
	defer r.Close()
	wantAddrs(t, r, fmt.Sprint(append(many[:16:16], many[200])))
}
