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

func (s *Server) startStateWatcher(ctx context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	watcher.Go(func() { s.watchState(ctx) })
	s.onShutdownFunc(func() {
		cancel()
		watcher.Wait() // The watcher uses the store, which is closed next.
	})
	return nil
}

// watchState regularly refills the disk reserve and measures the free space. It stops the server if the
// state is not where the next start and the commands would look for it.
func (s *Server) watchState(ctx context.Context) {
	ticker := time.NewTicker(state.CheckInterval)
	defer ticker.Stop()
	refillFailed := false
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := cmp.Or(s.lock.Check(), s.store.CheckStorage()); err != nil {
			s.stateLost.Store(true)
			s.logger.Error("serve stops, since requests would be recorded nowhere", zap.Error(err))
			s.requestStop(fmt.Errorf("%w, so serve has stopped", err))
			return
		}
		refillFailed = s.refillReserve(refillFailed)
		s.records.MeasureFreeSpace(ctx)
	}
}

// refillReserve refills the disk reserve. It logs only the first of a series of failures.
func (s *Server) refillReserve(failedBefore bool) (failed bool) {
	err := s.lock.Reserve.Refill()
	if err != nil && !failedBefore {
		s.logger.Warn("no room can be kept in reserve", zap.Error(err))
	}
	return err != nil
}
