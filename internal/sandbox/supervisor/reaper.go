package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/sandbox"
)

const reapInterval = 3 * time.Minute

// reapPeriodically calls reap at once and then at intervals, until ctx ends.
func (s *Supervisor) reapPeriodically(ctx context.Context) {
	for {
		if err := s.reap(ctx); err != nil && ctx.Err() == nil {
			s.logger.Warn("a sandbox that has ended is still there", zap.Error(err))
		}
		if !sleep(ctx, reapInterval) {
			return
		}
	}
}

// reap tears down the sandboxes that have no run: those that a crashed serve has left, and those
// whose tear-down has failed. It calls no engine until this state folder has had a sandbox.
func (s *Supervisor) reap(ctx context.Context) error {
	installation, err := s.store.installation()
	if err != nil || installation == "" {
		return err
	}
	sessions := map[string]bool{}
	for _, name := range sandbox.EngineNames {
		// An engine that is not installed or not running has nothing to reap.
		ids, _ := s.engine(name).ListSessions(ctx, installation)
		for _, id := range ids {
			sessions[id] = true
		}
	}
	var errs []error
	for id := range sessions {
		unlock := s.lockSession(id)
		if s.currentRun(id) == nil && ctx.Err() == nil {
			if err := s.tearDown(ctx, id); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", id, err))
			}
		}
		unlock()
	}
	return errors.Join(errs...)
}
