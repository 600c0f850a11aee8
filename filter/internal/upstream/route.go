package upstream

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
)

// A reload cuts a connection with one of these causes.
var (
	ErrNowReserved    = errors.New("its address has been reserved")
	ErrBackendChanged = errors.New("its host's backend has been added, changed or removed")
)

// A route says where a connection leads.
type route struct {
	target  allowlist.Target  // what the sandbox asked for
	backend allowlist.Backend // zero unless a backend serves the target
}

// origin returns what is resolved and dialled.
func (r route) origin() allowlist.Target {
	if r.backend.IsValid() {
		return r.backend.Origin()
	}
	return r.target
}

// vet is the one place that decides whether an address may be private.
func (r route) vet(guard allowlist.Guard, addr netip.Addr) (allowlist.Address, error) {
	if r.backend.IsValid() {
		return guard.VetBackend(r.backend, addr)
	}
	return guard.Vet(addr, r.target.Port)
}

// checkBackends fails for a backend that the guard refuses, and for two that serve the same target.
func checkBackends(config Config) error {
	for i, b := range config.Backends {
		if err := config.Guard.WithBackends(config.Backends[:i]...).CheckBackend(b); err != nil {
			return fmt.Errorf("the backend for %s: %w", b.Rule(), err)
		}
	}
	return nil
}

// checkRoute fails unless r is still the way to its target. It may have been chosen before a reload.
func (d *Dialer) checkRoute(r route) error {
	backends := d.config.Backends
	if slices.Contains(backends, r.backend) || !r.backend.IsValid() && !backends.HasHost(r.target.Host) {
		return nil
	}
	return ErrBackendChanged
}

// backendURL returns the URL at which b answers a request for u. It keeps the bytes of the path and the query.
func backendURL(b allowlist.Backend, u url.URL) *url.URL {
	u.Scheme, u.Host = "http", b.Origin().String()
	if b.IsTLS() {
		u.Scheme = "https"
	}
	if base := b.BasePath(); base != "" {
		u.Opaque = base + pathOf(&u)
	}
	return &u
}

// pathOf returns the path that net/http sends for u.
func pathOf(u *url.URL) string {
	if u.Opaque != "" {
		return u.Opaque
	}
	return u.EscapedPath()
}
