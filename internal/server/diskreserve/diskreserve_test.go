package diskreserve

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func newFullReserve(t *testing.T) *Reserve {
	r := New(t.TempDir())
	assert.NoError(t, r.Refill())
	return r
}

func fileSize(t *testing.T, r *Reserve) int64 { return assert.Must(os.Stat(r.path))(t).Size() }

func TestEachPriorityLeavesSpaceForHigherOnes(t *testing.T) {
	r := newFullReserve(t)
	for _, step := range []struct {
		priority Priority
		want     int64
	}{{Bulk, r.size / 2}, {Ordinary, r.size / 4}, {Bulk, r.size / 4}, {Essential, 0}} {
		if err := r.Write(step.priority, func() error { return ErrFull }); !IsFull(err) || fileSize(t, r) != step.want {
			t.Errorf("priority %d: got %v with %d bytes left, want a full disk with %d", step.priority, err, fileSize(t, r), step.want)
		}
	}
}

func TestWriteReleasesOnlyWhatItNeeds(t *testing.T) {
	r := newFullReserve(t)
	other := errors.New("made-up failure")
	if err := r.Write(Essential, func() error { return other }); !errors.Is(err, other) || fileSize(t, r) != r.size {
		t.Errorf("got %v with %d of %d bytes left, want the failure and nothing released", err, fileSize(t, r), r.size)
	}
	assert.NoError(t, r.Write(Essential, func() error {
		if r.size-fileSize(t, r) < 2*chunkSize {
			return fmt.Errorf("writing: %w", ErrFull)
		}
		return nil
	}))
	if released := r.size - fileSize(t, r); released != 2*chunkSize {
		t.Errorf("%d bytes were released, want two chunks", released)
	}
}

func TestRefillWaitsAfterARelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFullReserve(t)
		r.release(Essential)
		for _, missing := range []int64{chunkSize, 0} {
			assert.NoError(t, r.Refill())
			if got := r.size - fileSize(t, r); got != missing {
				t.Errorf("%d bytes are missing, want %d", got, missing)
			}
			time.Sleep(refillDelay)
		}
	})
}
