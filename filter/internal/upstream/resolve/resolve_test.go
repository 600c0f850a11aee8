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
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A zone is a DNS server that answers every A query with its records, and every AAAA query with none.
type zone struct {
	records []string
	edit    func(w dns.ResponseWriter, reply *dns.Msg) // changes the reply to an A query, if set
	queries atomic.Int64                               // the number of A queries
}

func (z *zone) serve(t *testing.T) netip.AddrPort {
	var records []dns.RR
	for _, text := range z.records {
		records = append(records, assert.Must(dns.NewRR(text))(t))
	}
	return testnet.ServeDNS(t, func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if query.Question[0].Qtype == dns.TypeA {
			z.queries.Add(1)
			reply.Answer = records
			if z.edit != nil {
				z.edit(w, reply)
			}
		}
		_ = w.WriteMsg(reply)
	})
}

func newResolver(t *testing.T, servers ...netip.AddrPort) *resolve.Resolver {
	r := resolve.New(servers)
	t.Cleanup(r.Close)
	return r
}

// wantAddrs looks up a.test, and compares the printed addresses with want.
func wantAddrs(t *testing.T, r *resolve.Resolver, want string) {
	t.Helper()
	if got, err := r.Lookup(t.Context(), "a.test."); err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v, want %s", got, err, want)
	}
}

func TestLookupReturnsBothFamilies(t *testing.T) {
	network := testnet.New(t)
	network.SetAddrs("a.test", "93.184.216.1", "2606:2800::1")
	wantAddrs(t, newResolver(t, network.DNSServer()), "[2606:2800::1 93.184.216.1]")
}

func TestLookupFollowsCNAMEsAndIgnoresOtherNames(t *testing.T) {
	z := &zone{records: []string{
		"unrelated.test. 60 A 9.9.9.9",
		"c.test. 60 A 93.184.216.1",
		"A.test. 60 CNAME b.test.",
		"b.test. 60 CNAME c.test.",
	}}
	wantAddrs(t, newResolver(t, z.serve(t)), "[93.184.216.1]")

	loop := &zone{records: []string{"a.test. 60 CNAME b.test.", "b.test. 60 CNAME a.test."}}
	_, err := newResolver(t, loop.serve(t)).Lookup(t.Context(), "a.test.")
	assert.ErrorContains(t, err, "no such host")
}

func TestTruncatedAnswerIsRetriedOverTCP(t *testing.T) {
	z := &zone{records: []string{"a.test. 60 A 93.184.216.1", "a.test. 60 A 93.184.216.2"}, edit: func(w dns.ResponseWriter, reply *dns.Msg) {
		if w.RemoteAddr().Network() == "udp" {
			reply.Truncated, reply.Answer = true, reply.Answer[:1]
		}
	}}
	wantAddrs(t, newResolver(t, z.serve(t)), "[93.184.216.1 93.184.216.2]")
}

func TestFailingServerIsSkipped(t *testing.T) {
	for wantErr, edit := range map[string]func(dns.ResponseWriter, *dns.Msg){
		"SERVFAIL":         func(_ dns.ResponseWriter, reply *dns.Msg) { reply.Rcode = dns.RcodeServerFailure },
		"another question": func(_ dns.ResponseWriter, reply *dns.Msg) { reply.Question[0].Name = "b.test." },
	} {
		bad := (&zone{records: []string{"a.test. 60 A 9.9.9.9"}, edit: edit}).serve(t)
		good := (&zone{records: []string{"a.test. 60 A 93.184.216.1"}}).serve(t)
		wantAddrs(t, newResolver(t, bad, good), "[93.184.216.1]")
		_, err := newResolver(t, bad).Lookup(t.Context(), "a.test.")
		assert.ErrorContains(t, err, wantErr)
	}
}

func TestAnswerIsCachedForShortestTTL(t *testing.T) {
	long := &zone{records: []string{"a.test. 600 A 93.184.216.1"}}
	r := newResolver(t, long.serve(t))
	var lookups sync.WaitGroup
	for range 50 {
		lookups.Go(func() { wantAddrs(t, r, "[93.184.216.1]") })
	}
	lookups.Wait()
	wantAddrs(t, r, "[93.184.216.1]")
	if long.queries.Load() != 1 {
		t.Errorf("the server got %d queries, want 1", long.queries.Load())
	}

	short := &zone{records: []string{"a.test. 1 CNAME b.test.", "b.test. 600 A 93.184.216.1"}}
	r = newResolver(t, short.serve(t))
	assert.Eventually(t, "the CNAME to expire", func() bool {
		wantAddrs(t, r, "[93.184.216.1]")
		return short.queries.Load() == 2
	})
}

func TestMissingNameIsCachedOnlyWithSOA(t *testing.T) {
	soa := assert.Must(dns.NewRR("test. 600 SOA ns.test. admin.test. 1 1 1 1 600"))(t)
	for wantQueries, authority := range map[int64][]dns.RR{1: {soa}, 2: nil} {
		z := &zone{edit: func(_ dns.ResponseWriter, reply *dns.Msg) { reply.Rcode, reply.Ns = dns.RcodeNameError, authority }}
		r := newResolver(t, z.serve(t))
		for range 2 {
			_, err := r.Lookup(t.Context(), "a.test.")
			if dnsErr, ok := errors.AsType[*net.DNSError](err); !ok || !dnsErr.IsNotFound {
				t.Errorf("got %v, want no such host", err)
			}
		}
		if z.queries.Load() != wantQueries {
			t.Errorf("the server got %d queries, want %d", z.queries.Load(), wantQueries)
		}
	}
}

func TestLookupSucceedsWhenAAAAQueriesAreDropped(t *testing.T) {
	network := testnet.New(t)
	network.SetAddrs("a.test", "93.184.216.1")
	ipv4Only := testnet.ServeDNS(t, func(w dns.ResponseWriter, query *dns.Msg) {
		if query.Question[0].Qtype == dns.TypeA {
			network.ServeDNS(w, query)
		}
	})
	wantAddrs(t, newResolver(t, ipv4Only), "[93.184.216.1]")
}

func TestCancellationInterruptsLookup(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	unresponsive := testnet.ServeDNS(t, func(dns.ResponseWriter, *dns.Msg) { cancel() })
	if _, err := newResolver(t, unresponsive).Lookup(ctx, "a.test."); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

func TestSystemResolverCachesAnswersBrieflyButNotFailures(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the resolver of Windows cannot be pointed at a test server")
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
	if z.queries.Load() == lookups {
		t.Errorf("each of the %d lookups reached the server", lookups)
	}
	failing.Store(true)
	assert.Eventually(t, "the answer to expire", func() bool {
		_, err := r.Lookup(t.Context(), "a.test.")
		return err != nil
	})
	failing.Store(false)
	wantAddrs(t, r, "[93.184.216.1]")
}

func TestAddressesAreLimitedPerFamily(t *testing.T) {
	var many []netip.Addr
	for i := range byte(200) {
		many = append(many, netip.AddrFrom4([4]byte{93, 184, 216, i}))
	}
	many = append(many, netip.MustParseAddr("2606:2800::1"))
	r := resolve.System(func(context.Context, string, string) ([]netip.Addr, error) { return many, nil })
	defer r.Close()
	wantAddrs(t, r, fmt.Sprint(append(many[:16:16], many[200])))
}
