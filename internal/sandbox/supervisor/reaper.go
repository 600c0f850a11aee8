package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

const reapEvery = 3 * time.Minute

// reapRegularly calls no engine until this folder has had a sandbox.
func (k *Supervisor) reapRegularly(ctx context.Context) {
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

func (k *Supervisor) reap(ctx context.Context, installation string) (err error) {
	found := map[string][]string{}
	for _, e := range engine.Installed() {
		for _, each := range []sandbox.Kind{sandbox.ContainerKind, sandbox.VolumeKind} {
			names, _ := sandbox.List(ctx, e, each, installation) // an engine that is not running has nothing to reap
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
