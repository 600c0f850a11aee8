package signin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/config"
)

const (
	httpsPort     = 443
	lookupTimeout = 3 * time.Second
)

// offerBackend adds a backend for a gateway on a private network, which the filter refuses otherwise.
func (w *wizard) offerBackend(ctx context.Context, host string) error {
	if !w.needsBackend(ctx, host) {
		return nil
	}
	refusal := fmt.Sprintf("nothing was saved: a private gateway needs %s under upstream.backends in %s", config.FormatBackend(host), w.configFile)
	if err := w.env.RequireYes(ctx, host+" is on a private network, which is closed unless the configuration names it as a backend. Add it?", refusal); err != nil {
		return err
	}
	return w.undoable(config.SaveBackend(w.configFile, host))
}

func (w *wizard) needsBackend(ctx context.Context, host string) bool {
	target, err := allowlist.ParseTarget(host, httpsPort)
	if err != nil {
		return false
	}
	current, _ := config.Load("") // Saving reports a mistake in the file.
	if _, served := current.Backends.Find(target); served {
		return false
	}
	if err := current.Guard.CheckHost(target.Host); err != nil || current.UpstreamByName {
		return isOpenToBackends(err)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addrs, _ := w.lookUp(ctx, "ip", target.Host.String()) // The filter's resolver may know a name that this one does not.
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		_, err := current.Guard.Vet(addr.Unmap(), target.Port)
		return isOpenToBackends(err)
	})
}

func isOpenToBackends(err error) bool {
	reserved, ok := errors.AsType[*allowlist.ReservedError](err)
	return ok && reserved.OpenToBackends
}
