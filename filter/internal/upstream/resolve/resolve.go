// Package resolve is a caching DNS resolver. It queries either the configured DNS servers or the
// system's resolver. Start reading at [Resolver.Lookup].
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

	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/panics"
)

const (
	cacheSize = 8192
	// maxAddrsPerFamily is more addresses than the dialer ever tries. An answer can have thousands.
	maxAddrsPerFamily = 16
	maxTTL            = time.Hour
	// systemTTL is the TTL for answers from the system's resolver, which reports none. It is short
	// enough for any record, and still lets a burst of connections share one lookup.
	systemTTL = time.Second

	// ipv6Timeout is how long a lookup waits for IPv6 addresses once it has IPv4 addresses. Some
	// networks drop AAAA queries.
	ipv6Timeout = 300 * time.Millisecond
)

// A Resolver looks up names and caches the answers for their TTL. Concurrent lookups of one name
// share their queries.
type Resolver struct {
	servers []netip.AddrPort
	system  SystemLookup // if set, it is used instead of servers
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	cache *simplelru.LRU[question, *lookup]
}

// New returns a resolver that queries servers in order. It must be closed.
func New(servers []netip.AddrPort) *Resolver {
	r := &Resolver{servers: slices.Clone(servers)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.cache, _ = simplelru.NewLRU[question, *lookup](cacheSize, nil) // It fails only for a size below 1.
	return r
}

// A SystemLookup is a function like [net.Resolver.LookupNetIP].
type SystemLookup func(ctx context.Context, network, name string) ([]netip.Addr, error)

// System returns a resolver that caches the answers of the system's resolver. It must be closed.
func System(system SystemLookup) *Resolver {
	r := New(nil)
	r.system = system
	return r
}

// Close cancels the lookups in progress and waits for them.
func (r *Resolver) Close() {
	r.mu.Lock() // The lock keeps join from starting a goroutine after the wait has begun.
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
}

// Lookup returns the IPv6 and IPv4 addresses of a name that ends in a dot. Like [net.Resolver], it
// fails with a [*net.DNSError].
func (r *Resolver) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	if r.system != nil {
		both := r.join(question{name, dns.TypeNone})
		defer r.leave(ctx, both)
		addrs, err := both.wait(ctx)
		return slices.Clone(addrs), err
	}
	v4, v6 := r.join(question{name, dns.TypeA}), r.join(question{name, dns.TypeAAAA})
	defer r.leave(ctx, v4, v6)

	addrs4, err4 := v4.wait(ctx)
	if len(addrs4) > 0 && !v6.isDone() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, ipv6Timeout)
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
	return nil, &net.DNSError{Name: name, Err: err.Error(), UnwrapErr: err, IsTimeout: netconn.IsTimeout(err)}
}

// join adds the caller as a waiter to the lookup for q. It starts a new lookup unless one is cached
// or in progress. The caller must call leave afterwards.
func (r *Resolver) join(q question) *lookup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l, ok := r.cache.Get(q); ok && (!l.isDone() || time.Now().Before(l.expires)) {
		l.waiters++
		return l
	}
	l := &lookup{question: q, waiters: 1, done: make(chan struct{})}
	if err := r.ctx.Err(); err != nil {
		l.err = err
		close(l.done)
		return l
	}
	r.cache.Add(q, l)
	ctx, cancel := context.WithCancel(r.ctx)
	l.cancel = cancel
	r.running.Go(func() {
		defer l.cancel()
		defer close(l.done)
		defer panics.Catch(&l.err)
		addrs, ttl, err := r.query(ctx, q)
		l.addrs, l.err = limitPerFamily(addrs), err
		// Round(0) selects the wall clock, which also counts the time in which the machine sleeps.
		l.expires = time.Now().Round(0).Add(min(ttl, maxTTL))
	})
	return l
}

// leave removes a waiter from each lookup. If ctx has ended, it cancels the unfinished lookups that
// have no waiter left. Otherwise a sandbox could hold any number of sockets to a server that hangs.
func (r *Resolver) leave(ctx context.Context, lookups ...*lookup) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range lookups {
		l.waiters--
		if l.waiters > 0 || l.isDone() || ctx.Err() == nil {
			continue
		}
		l.cancel()
		if cached, _ := r.cache.Peek(l.question); cached == l {
			r.cache.Remove(l.question)
		}
	}
}

// query returns the answer to q and its TTL, without using the cache.
func (r *Resolver) query(ctx context.Context, q question) ([]netip.Addr, time.Duration, error) {
	if r.system == nil {
		return queryServers(ctx, r.servers, q)
	}
	addrs, err := r.system(ctx, "ip", q.name)
	if err != nil {
		return nil, 0, err
	}
	return addrs, systemTTL, nil
}

// limitPerFamily returns the first maxAddrsPerFamily addresses of each family, in their order.
func limitPerFamily(addrs []netip.Addr) []netip.Addr {
	var limited []netip.Addr
	counts := map[bool]int{}
	for _, addr := range addrs {
		is4 := addr.Unmap().Is4()
		counts[is4]++
		if counts[is4] <= maxAddrsPerFamily {
			limited = append(limited, addr)
		}
	}
	return limited
}

// A lookup is a cache entry: one question that is in progress or has its result.
type lookup struct {
	question
	cancel  context.CancelFunc
	waiters int // guarded by Resolver.mu

	done    chan struct{} // closed once the fields below are set
	addrs   []netip.Addr
	err     error
	expires time.Time
}

func (l *lookup) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// wait returns the lookup's result. A result that is already there wins over a ctx that has ended.
func (l *lookup) wait(ctx context.Context) ([]netip.Addr, error) {
	if l.isDone() {
		return l.addrs, l.err
	}
	select {
	case <-l.done:
		return l.addrs, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
