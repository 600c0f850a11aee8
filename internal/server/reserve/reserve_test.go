package reserve

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func filled(t *testing.T) *Reserve {
	r := In(t.TempDir())
	testnet.Check(t, r.Refill())
	return r
}

func held(t *testing.T, r *Reserve) int64 { return testnet.Must(os.Stat(r.path))(t).Size() }

func TestEachPriorityLeavesRoomForThoseAboveIt(t *testing.T) {
	r := filled(t)
	for _, step := range []struct {
		priority Priority
		want     int64
	}{{Bulk, r.size / 2}, {Ordinary, r.size / 4}, {Bulk, r.size / 4}, {Essential, 0}} {
		if err := r.Write(step.priority, func() error { return ErrFull }); !IsFull(err) || held(t, r) != step.want {
			t.Errorf("priority %d: got %v with %d bytes left, want a full disk with %d", step.priority, err, held(t, r), step.want)
		}
	}
}

func TestAWriteSpendsOnlyWhatItNeeds(t *testing.T) {
	r := filled(t)
	other := errors.New("made-up failure")
	if err := r.Write(Essential, func() error { return other }); !errors.Is(err, other) || held(t, r) != r.size {
		t.Errorf("got %v with %d of %d bytes left, want the failure and nothing spent", err, held(t, r), r.size)
	}
	testnet.Check(t, r.Write(Essential, func() error {
		if r.size-held(t, r) < 2*pieceSize {
			return fmt.Errorf("writing: %w", ErrFull)
		}
		return nil
	}))
	if spent := r.size - held(t, r); spent != 2*pieceSize {
		t.Errorf("%d bytes were spent, want two pieces", spent)
	}
}

func TestARefillLeavesAWriteTimeToUseItsPiece(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := filled(t)
		r.Spend(Essential)
		for _, missing := range []int64{pieceSize, 0} {
			testnet.Check(t, r.Refill())
			if got := r.size - held(t, r); got != missing {
				t.Errorf("%d bytes are missing, want %d", got, missing)
			}
			time.Sleep(refillDelay)
		}
	})
}
