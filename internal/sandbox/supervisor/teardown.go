package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/server/session"
)

// tidyIfStanding needs the session's lock. It spares the engine any call where there is nothing to do.
func (k *Supervisor) tidyIfStanding(ctx context.Context, id string) (ledger, error) {
	l, err := k.shelf.ledger(id)
	if err != nil || !l.Standing || k.stayOf(id) != nil {
		return l, err
	}
	if err := k.tidy(context.WithoutCancel(ctx), id); err != nil {
		return l, err
	}
	return k.shelf.ledger(id)
}

// tidy stops the sandbox of a session that has ended, stores its changes, and only then
// removes its volumes. It needs the session's lock.
func (k *Supervisor) tidy(ctx context.Context, id string) error {
	installation, errLabel := k.shelf.installation()
	l, err := k.shelf.ledger(id)
	if errors.Is(err, fs.ErrNotExist) { // nothing was kept, but a late part may have been made
		return k.tidyUnknown(ctx, l.parts(installation, id), engine.Installed()...)
	} else if err := errors.Join(errLabel, err); err != nil {
		return err
	}
	e, parts := l.Plan.Engine, l.parts(installation, id)
	if err = l.Plan.CheckEngine(ctx); err == nil {
		err = sandbox.Remove(ctx, e, sandbox.ContainerKind, parts)
	}
	if err != nil {
		return conflict{fmt.Errorf("the sandbox cannot be removed yet, so its changes stay in it: %w", err)}
	}
	var loss error
	if l.Planted {
		if loss = k.storeLast(ctx, parts, l.Plan); loss != nil && !errors.Is(loss, errVolumeGone) {
			_ = sandbox.Remove(ctx, e, sandbox.VolumeKind, parts, append(parts.VolumeNames(), l.heldVolumes()...)...) // the reaper tries again
			return conflict{fmt.Errorf("the changes cannot be stored (%w), so they stay in the volume %s; that is tried again every few minutes, until `sandstile discard %s`",
				loss, parts.Name(sandbox.RoleRepos), id)}
		}
	}
	last, err := k.shelf.ledger(id)
	if err != nil {
		return err
	}
	if err := k.removeAll(ctx, e, id, last.heldVolumes()); err != nil {
		return conflict{fmt.Errorf("no change is lost, but a part of the sandbox cannot be removed yet: %w", err)}
	}
	if found, err := k.Sessions.Find(ctx, id); err == nil && !found.Kept && !l.Planted && l.Stored.IsZero() {
		return os.RemoveAll(k.shelf.path(id, "")) // it never started, or was a review
	}
	return cmp.Or(k.shelf.update(id, func(l *ledger) { l.Standing = false }), loss)
}

// A conflict is an error that its caller is to be told as it is.
type conflict struct{ error }

func (c conflict) Unwrap() []error { return []error{c.error, session.ErrConflict} }

// removeAll spares the volumes in held. The other parts must hold nothing which is not stored.
func (k *Supervisor) removeAll(ctx context.Context, e engine.Engine, id string, held []string) error {
	installation, err := k.shelf.installation()
	if err != nil {
		return err
	}
	parts := sandbox.Resources{Installation: installation, Session: id}
	return cmp.Or(sandbox.Remove(ctx, e, sandbox.ContainerKind, parts), sandbox.Remove(ctx, e, sandbox.VolumeKind, parts, held...))
}

var errVolumeGone = conflict{errors.New("the sandbox's volume was removed by someone else, so its changes are those that were last stored")}

// storeLast keeps what was stored before if a volume has gone, since the engine would
// make an empty one in its place.
func (k *Supervisor) storeLast(ctx context.Context, parts sandbox.Resources, plan sandbox.Plan) (loss error) {
	missing, err := parts.MissingVolumes(ctx, plan.Engine)
	missing = slices.DeleteFunc(missing, func(name string) bool { return name == parts.Name(sandbox.RoleTemp) }) // the rest can be stored without it
	switch {
	case err != nil:
		return err
	case slices.Contains(missing, parts.Name(sandbox.RoleRepos)):
		loss = errVolumeGone
	case len(missing) > 0:
		return fmt.Errorf("the volume %s has gone", missing[0])
	default:
		if err := k.store(ctx, parts, plan); err != nil {
			return err
		}
	}
	return cmp.Or(k.shelf.update(parts.Session, func(l *ledger) {
		if l.Planted = false; loss == nil {
			l.holdLeftOut(parts)
		}
	}), loss)
}

// tidyUnknown is for parts that no ledger tells of. Their repositories stay unless the
// session is known to have nothing worth keeping.
func (k *Supervisor) tidyUnknown(ctx context.Context, parts sandbox.Resources, engines ...engine.Engine) (err error) {
	found, errFind := k.Sessions.Find(ctx, parts.Session)
	spares := errFind != nil || found.Kept
	if spares {
		k.Logger.Warn("a sandbox's volume stays, since the state folder has lost what is needed to store it", zap.String("volume", parts.Name(sandbox.RoleRepos)))
	}
	for _, e := range engines {
		if _, down := e.Machine(ctx); down != nil {
			continue
		}
		standing, errList := parts.Standing(ctx, e, sandbox.VolumeKind)
		if errList != nil {
			err = errors.Join(err, errList)
			continue
		}
		spared := slices.DeleteFunc(standing, func(name string) bool {
			stem, _, _ := strings.Cut(name, ".") // which is that of every generation
			return !spares || stem != parts.Name(sandbox.RoleRepos)
		})
		err = errors.Join(err, sandbox.Remove(ctx, e, sandbox.ContainerKind, parts), sandbox.Remove(ctx, e, sandbox.VolumeKind, parts, spared...))
	}
	return err
}
