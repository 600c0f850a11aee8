package upstream

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// This file connects by name through an upstream proxy that is configured for it. The proxy then
// chooses the address, so that is done only where the origin's certificate will be verified.

const (
	// briefLookupTimeout is the longest that a connection by name waits for the local resolver. It
	// leaves time for a second DNS server to answer when the first one is down.
	briefLookupTimeout = 3 * time.Second
	// For silenceMemory after a name got no answer in that time, it waits only for silentLookupTimeout.
	// Some companies' resolvers drop every query about an outside name.
	silenceMemory       = 5 * time.Minute
	silentLookupTimeout = 250 * time.Millisecond
	maxSilentNames      = 1024
)

// TakesName reports whether an inspected request to origin may be handed to the upstream proxy by name.
func (d *Dialer) TakesName(origin allowlist.Target) bool {
	_, literal := origin.Host.Addr()
	return d.proxy != nil && d.config.ByName && !literal && !d.proxy.isBypassed(origin.String())
}

// dialForTLS is like [Dialer.dial], for a caller that verifies the origin's certificate.
func (d *Dialer) dialForTLS(ctx context.Context, r route) (*Conn, error) {
	if !d.TakesName(r.origin()) {
		return d.dial(ctx, r)
	}
	addrs := d.lookUpBriefly(ctx, r.origin().Host)
	vetted, err := d.guard.vet(r, addrs)
	if err != nil || ctx.Err() != nil { // The proxy could choose any of the addresses, so all must pass.
		return nil, d.failure(ctx, Vetting, r, err)
	}
	if d.bypassesAny(vetted) {
		return d.dialAny(ctx, r, addrs)
	}

	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := d.proxy.tunnel(connecting, r.origin().String())
	if err != nil {
		return nil, failureByName(ctx, r, err)
	}
	return &Conn{Conn: conn, vetted: vetted}, nil
}

// lookUpBriefly returns the addresses that host has here, or none if it does not resolve in time.
func (d *Dialer) lookUpBriefly(ctx context.Context, host allowlist.Host) []netip.Addr {
	timeout := briefLookupTimeout
	since, wasSilent := d.silentNames.Get(host)
	wasSilent = wasSilent && time.Since(since) < silenceMemory
	if wasSilent {
		timeout = silentLookupTimeout
	}
	brief, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addrs, _ := d.lookUp(brief, host)
	switch {
	case brief.Err() == nil:
		d.silentNames.Remove(host)
	case ctx.Err() == nil && !wasSilent: // A client that hangs up cannot shorten the wait for the next one.
		d.silentNames.Add(host, time.Now())
	}
	return addrs
}

// bypassesAny reports whether no_proxy lists one of the addresses.
func (d *Dialer) bypassesAny(addresses []allowlist.Address) bool {
	return slices.ContainsFunc(addresses, func(a allowlist.Address) bool { return d.proxy.isBypassed(a.AddrPort().String()) })
}

// failureByName is like [Dialer.failure], for an upstream proxy that was given a name.
func failureByName(ctx context.Context, r route, cause error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return &DialError{Step: Connecting, Target: r.target, Cause: cause, ToBackend: r.backend.IsValid()}
}
