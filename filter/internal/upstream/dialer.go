// Package upstream is the proxy's side towards origins. It resolves names, refuses reserved
// addresses, dials, and keeps each session's HTTP connections.
//
//   - A [Dialer] resolves, vets and connects. Nothing else in the proxy dials an origin.
//   - A [Network] has the current dialer and all open connections, so that a reload can cut those
//     to addresses that have become reserved, and those of a backend that has changed.
//   - A [Pool] keeps one session's HTTP connections, and a [Call] sends one request over them.
package upstream

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/upstream/resolve"
)

// LookupTimeout is the longest that resolving a name takes.
const LookupTimeout = 10 * time.Second

const (
	connectTimeout = 15 * time.Second
	// attemptDelay is the head start that each address gets over the next (RFC 8305, section 5).
	attemptDelay = 250 * time.Millisecond
	maxAttempts  = 8
)

// A Step is a part of making a connection.
type Step string

// These are the steps, in their order.
const (
	Resolving  Step = "resolving"
	Vetting    Step = "vetting"
	Connecting Step = "connecting to"
)

// A DialError says at which step a target could not be reached.
type DialError struct {
	Step   Step
	Target allowlist.Target // as the sandbox asked for it
	Cause  error
	// ToBackend is set if it is the target's backend that could not be reached.
	ToBackend bool
	// NeedsAddress is set if the connection was to go through the upstream proxy, and to a vetted
	// address. ByName then says whether that proxy is given names for other connections.
	NeedsAddress, ByName bool
}

func (e *DialError) Error() string { return fmt.Sprintf("%s %s: %v", e.Step, e.Target, e.Cause) }

// Config says how origins are reached. Its fields are those of the same names in filter.Config.
type Config struct {
	Guard         allowlist.Guard
	Backends      allowlist.Backends
	DNSServers    []netip.AddrPort
	UpstreamProxy *url.URL
	ByName        bool
	NoProxy       []string
	RootCAs       *x509.CertPool
	Lookup        func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial          func(ctx context.Context, address allowlist.Address) (net.Conn, error)
	// IdleTimeout is the longest that a pooled connection may stay unused.
	IdleTimeout time.Duration
}

// A Dialer makes connections to origins, under one configuration.
type Dialer struct {
	config   Config
	guard    *machineGuard
	proxy    *proxy            // nil if there is none
	resolver *resolve.Resolver // nil if the configuration has its own Lookup
	// silentNames has the time at which a name last got no answer. See byname.go.
	silentNames *lru.Cache[allowlist.Host, time.Time]
}

// NewDialer returns a dialer, which must be closed.
func NewDialer(config Config) (*Dialer, error) {
	if err := checkBackends(config); err != nil {
		return nil, err
	}
	d := &Dialer{config: config, guard: &machineGuard{configured: config.Guard, networks: machineNetworks}}
	d.silentNames, _ = lru.New[allowlist.Host, time.Time](maxSilentNames) // It fails only for a size of zero.
	if len(config.Backends) > 0 {
		d.guard.loopbacks = loopbackNetworks
	}
	if config.Dial == nil {
		d.config.Dial = dialTCP
	}
	if config.UpstreamProxy != nil {
		p, err := newProxy(config)
		if err != nil {
			return nil, err
		}
		d.proxy = p
	}
	switch {
	case config.ByName && d.proxy == nil:
		return nil, errors.New("going by name needs an upstream proxy")
	case config.Lookup != nil:
		return d, nil
	case len(config.DNSServers) > 0:
		d.resolver = resolve.New(config.DNSServers)
	default:
		d.resolver = resolve.System(net.DefaultResolver.LookupNetIP)
	}
	d.config.Lookup = d.resolver.Lookup
	return d, nil
}

func dialTCP(ctx context.Context, address allowlist.Address) (net.Conn, error) {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, address.AddrPort())
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Close stops the dialer's DNS lookups.
func (d *Dialer) Close() {
	if d.resolver != nil {
		d.resolver.Close()
	}
}

// CheckTarget fails with a [*DialError] if the target is a reserved name or address. It looks
// nothing up.
func (d *Dialer) CheckTarget(target allowlist.Target) error {
	if err := d.guard.checkHost(target.Host); err != nil {
		return &DialError{Step: Vetting, Target: target, Cause: err}
	}
	return nil
}

// failure returns the error for a step that has failed on the way to r, or the cause of ctx.
func (d *Dialer) failure(ctx context.Context, step Step, r route, cause error) error {
	return cmp.Or[error](context.Cause(ctx), &DialError{
		Step: step, Target: r.target, Cause: cause, ToBackend: r.backend.IsValid(),
		NeedsAddress: d.proxy != nil && !d.proxy.isBypassed(r.origin().String()), ByName: d.config.ByName,
	})
}

// dial resolves the origin of r once, and connects to an address from that very answer which the
// guard lets through. It fails with a [*DialError], or with the cause of ctx.
func (d *Dialer) dial(ctx context.Context, r route) (*Conn, error) {
	addrs, err := d.lookUp(ctx, r.origin().Host)
	if err != nil {
		return nil, d.failure(ctx, Resolving, r, err)
	}
	return d.dialAny(ctx, r, addrs)
}

// dialAny connects to one of addrs that the guard lets through.
func (d *Dialer) dialAny(ctx context.Context, r route, addrs []netip.Addr) (*Conn, error) {
	vetted, err := d.guard.vet(r, addrs)
	if len(vetted) == 0 {
		return nil, d.failure(ctx, Vetting, r, err)
	}
	conn, err := d.race(ctx, r.origin(), alternateFamilies(vetted))
	if err != nil {
		return nil, d.failure(ctx, Connecting, r, err)
	}
	return conn, nil
}

// Resolve returns the addresses of target that are not reserved, and takes no notice of backends. It
// fails with a [*DialError] if there are none, or with the cause of ctx.
func (d *Dialer) Resolve(ctx context.Context, target allowlist.Target) ([]allowlist.Address, error) {
	r := route{target: target}
	addrs, err := d.lookUp(ctx, target.Host)
	if err != nil {
		return nil, d.failure(ctx, Resolving, r, err)
	}
	vetted, err := d.guard.vet(r, addrs)
	if len(vetted) == 0 {
		return nil, d.failure(ctx, Vetting, r, err)
	}
	return vetted, nil
}

func (d *Dialer) lookUp(ctx context.Context, host allowlist.Host) (_ []netip.Addr, err error) {
	defer panics.Catch(&err)
	if addr, ok := host.Addr(); ok {
		return []netip.Addr{addr}, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err // A resolver may send its query before it looks at ctx.
	}
	ctx, cancel := context.WithTimeout(ctx, LookupTimeout)
	defer cancel()
	// The final dot keeps a search domain from turning the host into a local name.
	answers, err := d.config.Lookup(ctx, host.String()+".")
	if err != nil {
		return nil, err
	}
	if len(answers) == 0 {
		return nil, errors.New("the name has no address")
	}
	addrs := make([]netip.Addr, len(answers))
	for i, answer := range answers {
		addrs[i] = answer.Unmap() // The system's resolver gives IPv4 addresses in either form.
	}
	return addrs, nil
}

// alternateFamilies orders addresses so that a dead address family cannot hold up the other one.
// It drops those past maxAttempts.
func alternateFamilies(addresses []allowlist.Address) []allowlist.Address {
	count := min(len(addresses), maxAttempts)
	for i := 1; i < count; i++ {
		previousIs4 := addresses[i-1].AddrPort().Addr().Is4()
		j := slices.IndexFunc(addresses[i:], func(a allowlist.Address) bool { return a.AddrPort().Addr().Is4() != previousIs4 })
		if j > 0 {
			addresses[i], addresses[i+j] = addresses[i+j], addresses[i]
		}
	}
	return addresses[:count]
}

// race returns the first connection that succeeds. Each attempt starts when the previous one has
// failed or has had its head start.
func (d *Dialer) race(ctx context.Context, target allowlist.Target, addresses []allowlist.Address) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if len(addresses) == 1 {
		return d.connect(ctx, target, addresses[0])
	}

	type result struct {
		conn *Conn
		err  error
	}
	var winner *Conn
	var failure error
	results, running := make(chan result), 0
	for {
		var headStart <-chan time.Time
		if len(addresses) > 0 && ctx.Err() == nil {
			address := addresses[0]
			go func() {
				conn, err := d.connect(ctx, target, address)
				results <- result{conn, err}
			}()
			addresses = addresses[1:]
			running++
			headStart = time.After(attemptDelay)
		}
		if running == 0 {
			break
		}
		select {
		case <-headStart:
		case r := <-results:
			running--
			switch {
			case r.err != nil:
				failure = r.err
			case winner == nil:
				winner = r.conn
				cancel()
			default:
				_ = r.conn.Close()
			}
		}
	}
	if winner == nil {
		return nil, cmp.Or(failure, ctx.Err())
	}
	return winner, nil
}

// connect opens a connection to one vetted address, directly or through the upstream proxy.
func (d *Dialer) connect(ctx context.Context, target allowlist.Target, address allowlist.Address) (_ *Conn, err error) {
	defer panics.Catch(&err)
	dial := d.config.Dial
	if d.proxy != nil && !d.proxy.isBypassed(target.String()) && !d.proxy.isBypassed(address.AddrPort().String()) {
		dial = d.proxy.dial
	}
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, address: address.AddrPort(), vetted: []allowlist.Address{address}}, nil
}
