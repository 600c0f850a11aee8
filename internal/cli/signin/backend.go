package signin

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/config"
)

const httpsPort = 443

// offerBackend adds a backend for a gateway with a private name, which the filter refuses otherwise. Only
// the filter looks names up, so for any other name it says how to add one.
func (w *wizard) offerBackend(ctx context.Context, host string) error {
	target, err := allowlist.ParseTarget(host, httpsPort)
	if err != nil {
		return err
	}
	current, _ := config.Load("") // Saving reports a mistake in the file.
	if _, served := current.Backends.Find(target); served {
		return nil
	}
	entry := fmt.Sprintf("%s under upstream.backends in %s", config.FormatBackend(host), w.configFile)
	if reserved, ok := errors.AsType[*allowlist.ReservedError](current.Guard.CheckHost(target.Host)); !ok || !reserved.OpenToBackends {
		w.env.Messagef("If %s has a private address, also put %s.", host, entry)
		return nil
	}
	question := host + " is on a private network, which is closed unless the configuration names it as a backend. Add it?"
	if err := w.env.RequireYes(ctx, question, "nothing was saved: a private gateway needs "+entry); err != nil {
		return err
	}
	return w.undoable(config.SaveBackend(w.configFile, host))
}
