package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/session"
)

const (
	reapEvery = 3 * time.Minute
	// callPatience is for a call that only lists or removes.
	callPatience = 2 * time.Minute
)

// A kind is the engine's word for a kind of part.
type kind string

const (
	containers kind = "container"
	networks   kind = "network"
	volumes    kind = "volume"
)

// ownName is asked for besides the label, which an image passes on to a stranger's
// container if it was made from one of ours.
var ownName = regexp.MustCompile(`^sandstile-([a-z2-7]{12})-.`)

// list returns the names of an installation's parts of a kind, by their session's id.
func list(ctx context.Context, e engine.Engine, k kind, installation string) (map[string][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	format := []string{"--format", "{{.Name}}"}
	if k == containers {
		format = []string{"--format", "{{.Names}}", "--all"}
	}
	out, err := e.Output(ctx, slices.Concat([]string{string(k), "ls", "--filter", "label=" + installationLabel + "=" + installation}, format)...)
	names := map[string][]string{}
	for name := range strings.FieldsSeq(out) {
		if match := ownName.FindStringSubmatch(name); match != nil {
			names["s_"+match[1]] = append(names["s_"+match[1]], name)
		}
	}
	return names, err
}

// remove removes a session's parts of a kind, but for those that are spared.
func remove(ctx context.Context, e engine.Engine, k kind, parts Parts, spared ...string) (err error) {
	const tries = 5 // the engine may be removing a helper by itself just now
	for try := range tries + 1 {
		all, errList := list(ctx, e, k, parts.Installation)
		names := slices.DeleteFunc(all[parts.Session], func(name string) bool { return slices.Contains(spared, name) })
		if errList != nil || len(names) == 0 {
			return errList
		} else if try == tries {
			break
		}
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		call := []string{string(k), "rm"}
		if k == containers {
			call = append(call, "--force", "--volumes") // those that its image asked for
		}
		ctx, cancel := context.WithTimeout(ctx, callPatience)
		err = e.Run(ctx, append(call, names...)...)
		if cancel(); err == nil {
			return nil
		}
	}
	return err
}

// tidyIfStanding needs the session's lock. It spares the engine any call where there is nothing to do.
func (k *Keeper) tidyIfStanding(ctx context.Context, id string) (ledger, error) {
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
func (k *Keeper) tidy(ctx context.Context, id string) error {
	installation, errLabel := k.shelf.installation()
	l, err := k.shelf.ledger(id)
	if errors.Is(err, fs.ErrNotExist) { // nothing was kept, but a late part may have been made
		return k.tidyUnknown(ctx, Parts{installation, id}, engine.Installed()...)
	} else if err := errors.Join(errLabel, err); err != nil {
		return err
	}
	e, parts := l.Plan.Engine, Parts{installation, id}
	if err = l.Plan.checkEngine(ctx); err == nil {
		err = remove(ctx, e, containers, parts)
	}
	if err != nil {
		return conflict{fmt.Errorf("the sandbox cannot be removed yet, so its changes stay in it: %w", err)}
	}
	var loss error
	if l.Planted {
		if loss = k.storeLast(ctx, parts, l.Plan); loss != nil && !errors.Is(loss, errVolumeGone) {
			_, _ = remove(ctx, e, networks, parts), remove(ctx, e, volumes, parts, parts.volumeNames()...) // the reaper tries again
			return conflict{fmt.Errorf("the changes cannot be stored (%w), so they stay in the volume %s; that is tried again every few minutes, until `sandstile discard %s`",
				loss, parts.Name(Repos), id)}
		}
	}
	if err := k.removeAll(ctx, e, id); err != nil {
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

// removeAll is for parts that hold nothing which is not stored.
func (k *Keeper) removeAll(ctx context.Context, e engine.Engine, id string) error {
	installation, err := k.shelf.installation()
	if err != nil {
		return err
	}
	parts := Parts{installation, id}
	return cmp.Or(remove(ctx, e, containers, parts), remove(ctx, e, networks, parts), remove(ctx, e, volumes, parts))
}

var errVolumeGone = conflict{errors.New("the sandbox's volume was removed by someone else, so its changes are those that were last stored")}

// storeLast keeps what was stored before if a volume has gone, since the engine would
// make an empty one in its place.
func (k *Keeper) storeLast(ctx context.Context, parts Parts, plan Plan) (loss error) {
	missing, err := parts.missingVolumes(ctx, plan.Engine)
	switch {
	case err != nil:
		return err
	case slices.Contains(missing, parts.Name(Repos)):
		loss = errVolumeGone
	case len(missing) > 0:
		return fmt.Errorf("the volume %s has gone", missing[0])
	default:
		if err := k.store(ctx, parts, plan); err != nil {
			return err
		}
	}
	return cmp.Or(k.shelf.update(parts.Session, func(l *ledger) { l.Planted = false }), loss)
}

func (p Parts) missingVolumes(ctx context.Context, e engine.Engine) ([]string, error) {
	standing, err := list(ctx, e, volumes, p.Installation)
	return slices.DeleteFunc(p.volumeNames(), func(name string) bool { return slices.Contains(standing[p.Session], name) }), err
}

func (p Parts) volumeNames() (names []string) {
	for role := range Volumes {
		names = append(names, p.Name(role))
	}
	return names
}

// tidyUnknown is for parts that no ledger tells of. Their repositories stay unless the
// session is known to have nothing worth keeping.
func (k *Keeper) tidyUnknown(ctx context.Context, parts Parts, engines ...engine.Engine) (err error) {
	var spared []string
	if found, err := k.Sessions.Find(ctx, parts.Session); err != nil || found.Kept {
		spared = append(spared, parts.Name(Repos))
		k.Logger.Warn("a sandbox's volume stays, since the state folder has lost what is needed to store it", zap.String("volume", spared[0]))
	}
	for _, e := range engines {
		if _, down := e.Machine(ctx); down == nil {
			err = errors.Join(err, remove(ctx, e, containers, parts), remove(ctx, e, networks, parts), remove(ctx, e, volumes, parts, spared...))
		}
	}
	return err
}

// reapRegularly calls no engine until this folder has had a sandbox.
func (k *Keeper) reapRegularly(ctx context.Context) {
	for going := true; going; going = sleep(ctx, reapEvery) {
		installation, err := k.shelf.installation()
		if err == nil && installation != "" {
			err = k.reap(ctx, installation)
		}
		if err != nil && ctx.Err() == nil {
			k.Logger.Warn("a sandbox that has ended is still there", zap.Error(err))
		}
	}
}

func (k *Keeper) reap(ctx context.Context, installation string) (err error) {
	found := map[string][]string{}
	for _, e := range engine.Installed() {
		for _, each := range []kind{containers, networks, volumes} {
			names, _ := list(ctx, e, each, installation) // an engine that is not running has nothing to reap
			maps.Copy(found, names)
		}
	}
	for id := range found {
		unlock := k.lock(id)
		if k.stayOf(id) == nil && ctx.Err() == nil {
			if failed := k.tidy(ctx, id); failed != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", id, failed))
			}
		}
		unlock()
	}
	return err
}
