package filter

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/resolve"
)

const (
	lookupTimeout  = 10 * time.Second
	connectTimeout = 15 * time.Second
	// attemptDelay is the head start of each address over the next (RFC 8305,
	// section 5).
	attemptDelay = 250 * time.Millisecond
	maxAttempts  = 8
)

// The dialer makes every connection to an origin. Nothing else dials one.
type dialer struct {
	guard    *machineGuard
	lookup   func(ctx context.Context, name string) ([]netip.Addr, error)
	direct   func(ctx context.Context, address allowlist.Address) (net.Conn, error)
	upstream *upstreamProxy // nil if there is none
	close    func()
}

func newDialer(config Config, guard *machineGuard) (d *dialer, err error) {
	d = &dialer{guard: guard, direct: connectDirectly, close: func() {}}
	if config.Dial != nil {
		d.direct = config.Dial
	}
	if config.UpstreamProxy != nil {
		if d.upstream, err = newUpstreamProxy(config); err != nil {
			return nil, err
		}
	}
	var resolver *resolve.Resolver
	switch {
	case config.Lookup != nil:
		d.lookup = config.Lookup
		return d, nil
	case len(config.DNSServers) > 0:
		resolver = resolve.New(config.DNSServers)
	default:
		resolver = resolve.System(net.DefaultResolver.LookupNetIP)
	}
	d.lookup, d.close = resolver.Lookup, resolver.Close
	return d, nil
}

func connectDirectly(ctx context.Context, address allowlist.Address) (net.Conn, error) {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, address.AddrPort())
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// dial resolves an allowed target once, and connects to an address from that
// very answer that the guard lets through. It fails with a refusal, or with the
// cause of ctx.
func (d *dialer) dial(ctx context.Context, target allowlist.Target) (*originConn, error) {
	vetted, err := d.vettedAddresses(ctx, target)
	if err != nil {
		return nil, err
	}
	conn, err := d.race(ctx, target, alternateFamilies(vetted))
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), error(notConnected(target, err)))
	}
	return conn, nil
}

func (d *dialer) vettedAddresses(ctx context.Context, target allowlist.Target) ([]allowlist.Address, error) {
	addrs, err := d.resolve(ctx, target.Host)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), error(notResolved(target.Host, err)))
	}
	vetted, err := d.guard.vet(addrs, target.Port)
	if err != nil {
		return nil, reserved(target.Host, err)
	}
	return vetted, nil
}

func (d *dialer) resolve(ctx context.Context, host allowlist.Host) (_ []netip.Addr, err error) {
	defer panics.Catch(&err) // the transport dials on a goroutine of its own
	if addr, ok := host.Addr(); ok {
		return []netip.Addr{addr}, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err // a resolver may send its query before it looks at ctx
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	// With the final dot, no search domain can turn it into a local name.
	answers, err := d.lookup(ctx, host.String()+".")
	if err != nil {
		return nil, err
	}
	if len(answers) == 0 {
		return nil, errors.New("the name has no address")
	}
	addrs := make([]netip.Addr, len(answers))
	for i, answer := range answers {
		addrs[i] = answer.Unmap() // the system's resolver gives IPv4 in either form
	}
	return addrs, nil
}

// alternateFamilies orders addresses so that one dead family cannot hold up the
// other, and drops those past maxAttempts.
func alternateFamilies(addresses []allowlist.Address) []allowlist.Address {
	for i := 1; i < min(len(addresses), maxAttempts); i++ {
		previous := addresses[i-1].AddrPort().Addr().Is4()
		j := slices.IndexFunc(addresses[i:], func(a allowlist.Address) bool { return a.AddrPort().Addr().Is4() != previous })
		if j > 0 {
			addresses[i], addresses[i+j] = addresses[i+j], addresses[i]
		}
	}
	return addresses[:min(len(addresses), maxAttempts)]
}

type attempt struct {
	conn *originConn
	err  error
}

// race returns the first connection that succeeds. Each attempt starts when the
// one before has failed or has had its head start.
func (d *dialer) race(ctx context.Context, target allowlist.Target, addresses []allowlist.Address) (*originConn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if len(addresses) == 1 {
		only := d.try(ctx, target, addresses[0])
		return only.conn, only.err
	}

	var winner *originConn
	var failure error
	results, running := make(chan attempt), 0
	for {
		var headStart <-chan time.Time
		if len(addresses) > 0 && ctx.Err() == nil {
			go func(address allowlist.Address) { results <- d.try(ctx, target, address) }(addresses[0])
			addresses = addresses[1:]
			running++
			headStart = time.After(attemptDelay)
		}
		if running == 0 {
			break
		}
		select {
		case <-headStart:
		case result := <-results:
			running--
			switch {
			case result.err != nil:
				failure = result.err
			case winner == nil:
				winner = result.conn
				cancel()
			default:
				_ = result.conn.Close()
			}
		}
	}
	if winner == nil {
		return nil, cmp.Or(failure, ctx.Err())
	}
	return winner, nil
}

func (d *dialer) try(ctx context.Context, target allowlist.Target, address allowlist.Address) (result attempt) {
	defer panics.Catch(&result.err)
	connect := d.direct
	if d.upstream != nil && !d.upstream.bypassedFor(target, address) {
		connect = d.upstream.connect
	}
	conn, err := connect(ctx, address)
	if err != nil {
		return attempt{err: err}
	}
	return attempt{conn: &originConn{Conn: conn, address: address}}
}
