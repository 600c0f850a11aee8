package server

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/server/state"
)

// watchState keeps the reserve full and the shares up to date, and stops serve if its state
// is no longer where the next start and the commands would look for it.
func (d *Daemon) watchState(ctx context.Context) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	d.closers = append(d.closers, func() error {
		stop()
		watching.Wait()
		return nil
	})
	watching.Go(func() {
		ticker := time.NewTicker(state.CheckInterval)
		defer ticker.Stop()
		for failing := false; ; {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
			if err := cmp.Or(d.lease.Check(), d.store.CheckFiles()); err != nil {
				d.stateLost.Store(true)
				d.options.Logger.Error("serve stops, since requests would be recorded nowhere", zap.Error(err))
				d.askToStop(fmt.Errorf("%w, so serve has stopped", err))
				return
			}
			failing = d.refillReserve(failing)
			d.records.Measure(ctx)
		}
	})
	return nil
}

// refillReserve logs only the first of a run of failures.
func (d *Daemon) refillReserve(failedBefore bool) (failed bool) {
	err := d.lease.Reserve.Refill()
	if err != nil && !failedBefore {
		d.options.Logger.Warn("no room can be kept in reserve", zap.Error(err))
	}
	return err != nil
}
