package writeback_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/internal/server/writeback"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var errDisk = errors.New("made-up failure")

func TestFailedWriteIsRetriedAndReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			writes  int
			reports []error
		)
		w := writeback.Start(func() error {
			writes++
			if writes < 5 {
				return errDisk
			}
			return nil
		}, func(err error) { reports = append(reports, err) })

		assert.ErrorContains(t, w.Flush(t.Context()), "made-up failure")
		time.Sleep(time.Minute)
		assert.NoError(t, w.Close())
		if writes != 5 || !slices.Equal(reports, []error{errDisk, nil}) {
			t.Errorf("got %d writes and the reports %v, want 5 writes, the failure and its end", writes, reports)
		}
	})
}

func TestHungWriteDelaysOnlyTheFirstFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes atomic.Int64
		disk := make(chan struct{})
		w := writeback.Start(func() error {
			writes.Add(1)
			<-disk
			return nil
		}, func(err error) { t.Errorf("got the report %v", err) })

		start := time.Now()
		for range 3 {
			assert.ErrorContains(t, w.Flush(t.Context()), "has not finished a write")
		}
		if waited := time.Since(start); waited != writeback.Timeout {
			t.Errorf("waited %s, want %s", waited, writeback.Timeout)
		}
		close(disk)
		assert.NoError(t, w.Close())
		if got := writes.Load(); got != 2 {
			t.Errorf("got %d writes, want one more for all that was asked for during the first", got)
		}
	})
}

func TestCloseMakesALastAttempt(t *testing.T) {
	for _, last := range []error{nil, errDisk} {
		synctest.Test(t, func(t *testing.T) {
			results := []error{errDisk, last}
			w := writeback.Start(func() (err error) {
				err, results = results[0], results[1:]
				return err
			}, func(error) {})
			w.Request()
			synctest.Wait()
			if err := w.Close(); !errors.Is(err, last) || len(results) > 0 {
				t.Errorf("got %v with %d attempts left out, want %v", err, len(results), last)
			}
		})
	}
}
