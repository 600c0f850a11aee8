// Package resolve looks names up, at configured DNS servers or by the system, and caches them.
package resolve

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/filter/internal/panics"
)

const (
	cachedAnswers = 8192
	// keptOfFamily is more addresses than are ever tried. An answer can have thousands.
	keptOfFamily = 16
	maxTTL       = time.Hour
	// systemTTL stands in for the one that the system does not tell. It is short enough for
	// any record, and spares a burst of connections all look-ups but one.
	systemTTL = time.Second

	// ipv6Patience is how long IPv4 addresses wait for the IPv6 ones. Some
	// networks drop AAAA queries.
	ipv6Patience = 300 * time.Millisecond
)

// A Resolver caches answers for their TTL.
type Resolver struct {
	servers []netip.AddrPort
	system  SystemLookup // asked in their place, if it is set
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	lookups *simplelru.LRU[question, *lookup]
}

type question struct {
	name  string
	qtype uint16
}

// A lookup is one question, under way or answered. Requests share it.
type lookup struct {
	question
	stop    context.CancelFunc
	waiters int // guarded by the resolver's lock

	done    chan struct{} // closed once the fields below are set
	addrs   []netip.Addr
	err     error
	expires time.Time
}

// New returns a resolver that asks servers in order. Close it after use.
func New(servers []netip.AddrPort) *Resolver {
	r := &Resolver{servers: slices.Clone(servers)}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.lookups, _ = simplelru.NewLRU[question, *lookup](cachedAnswers, nil) // fails only for a size below 1
	return r
}

// A SystemLookup is like [net.Resolver.LookupNetIP].
type SystemLookup func(ctx context.Context, network, name string) ([]netip.Addr, error)

// System returns a resolver that asks the system's. Close it after use.
func System(system SystemLookup) *Resolver {
	r := New(nil)
	r.system = system
	return r
}

// Close interrupts the lookups under way and waits for them.
func (r *Resolver) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
}

// Lookup returns the IPv6 and IPv4 addresses of an absolute name. Like
// [net.Resolver], it fails with a [*net.DNSError].
func (r *Resolver) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	if r.system != nil {
		both := r.start(question{name, dns.TypeNone})
		defer r.leave(ctx, both)
		addrs, err := both.wait(ctx)
		return slices.Clone(addrs), err
	}
	v4, v6 := r.start(question{name, dns.TypeA}), r.start(question{name, dns.TypeAAAA})
	defer r.leave(ctx, v4, v6)

	addrs4, err4 := v4.wait(ctx)
	if len(addrs4) > 0 && !v6.answered() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, ipv6Patience)
		defer cancel()
	}
	addrs6, err6 := v6.wait(ctx)
	if addrs := slices.Concat(addrs6, addrs4); len(addrs) > 0 {
		return addrs, nil
	}

	err := cmp.Or(err4, err6)
	if err == nil {
		return nil, &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
	}
	return nil, &net.DNSError{Name: name, Err: err.Error(), UnwrapErr: err, IsTimeout: isTimeout(err)}
}

// start returns the lookup for q that is cached or under way, or a new one.
func (r *Resolver) start(q question) *lookup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l, ok := r.lookups.Get(q); ok && (!l.answered() || time.Now().Before(l.expires)) {
		l.waiters++
		return l
	}
	l := &lookup{question: q, waiters: 1, done: make(chan struct{})}
	if l.err = r.ctx.Err(); l.err != nil {
		close(l.done)
		return l
	}
	r.lookups.Add(q, l)
	var ctx context.Context
	ctx, l.stop = context.WithCancel(r.ctx)
	r.running.Go(func() {
		defer l.stop()
		defer close(l.done)
		defer panics.Catch(&l.err)
		addrs, ttl, err := r.ask(ctx, q)
		l.addrs, l.err = firstOfEachFamily(addrs), err
		l.expires = time.Now().Round(0).Add(min(ttl, maxTTL)) // by the wall clock, so that sleep counts
	})
	return l
}

func (r *Resolver) ask(ctx context.Context, q question) ([]netip.Addr, time.Duration, error) {
	if r.system == nil {
		return ask(ctx, r.servers, q)
	}
	addrs, err := r.system(ctx, "ip", q.name)
	if err != nil {
		return nil, 0, err
	}
	return addrs, systemTTL, nil
}

func firstOfEachFamily(addrs []netip.Addr) (kept []netip.Addr) {
	counts := map[bool]int{}
	for _, addr := range addrs {
		is4 := addr.Unmap().Is4()
		if counts[is4]++; counts[is4] <= keptOfFamily {
			kept = append(kept, addr)
		}
	}
	return kept
}

// leave stops those lookups that their last request has given up, or a sandbox could
// have any number of sockets open to a server that hangs.
func (r *Resolver) leave(ctx context.Context, lookups ...*lookup) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range lookups {
		if l.waiters--; l.waiters > 0 || l.answered() || ctx.Err() == nil {
			continue
		}
		l.stop()
		if cached, _ := r.lookups.Peek(l.question); cached == l {
			r.lookups.Remove(l.question)
		}
	}
}

func (l *lookup) answered() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *lookup) wait(ctx context.Context) ([]netip.Addr, error) {
	if l.answered() {
		return l.addrs, l.err
	}
	select {
	case <-l.done:
		return l.addrs, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
