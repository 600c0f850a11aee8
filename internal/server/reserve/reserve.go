// Package reserve keeps room on a volume for the writes that must work when it is full.
//
// The room is held by a file, so that no other program can take it. A write that finds the
// volume full has the file shortened, a piece at a time.
package reserve

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	fileName = "reserve"

	// The reserve is an eighth of the room that it has seen, within these bounds.
	minSize  = 1 << 20
	maxSize  = 16 << 20
	fraction = 8

	// pieceSize is small because another program may take whatever a write leaves of a piece.
	pieceSize = 128 << 10
	// refillDelay gives a write time to use the piece that was freed for it.
	refillDelay = time.Second

	// unlimited is more than any volume has, and leaves room for sums.
	unlimited = 1 << 60
)

// ErrFull marks an error that means a full volume but does not wrap the system's own.
var ErrFull = errors.New("the disk is full")

// IsFull reports whether err says that the volume, or the user's quota on it, is full.
func IsFull(err error) bool {
	return slices.ContainsFunc(fullErrors, func(full error) bool { return errors.Is(err, full) })
}

// A Priority says how much of the reserve a write may use.
type Priority int64

// Each value is how many quarters of the reserve the write must leave.
const (
	// Essential writes start serve, take access away or free room.
	Essential Priority = 0
	// Ordinary writes are all other changes that a person asks for.
	Ordinary Priority = 1
	// Bulk writes are those that a sandbox can cause.
	Bulk Priority = 2
)

// A Reserve is the file of one folder. Only one process may use it.
type Reserve struct {
	folder, path string

	mu    sync.Mutex
	size  int64 // what the file should hold, which only grows
	spent time.Time
}

// In returns the reserve of a folder. It holds nothing until its first [Reserve.Refill].
func In(folder string) *Reserve {
	return &Reserve{folder: folder, path: filepath.Join(folder, fileName), size: minSize}
}

// Measure returns the reserve's full size, and how much of the volume is free besides it.
// That is negative if the volume has no room to refill it.
func (r *Reserve) Measure() (size, free int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, available, err := r.measure()
	return r.size, available + held - r.size, err
}

// measure needs r.mu.
func (r *Reserve) measure() (held, available int64, err error) {
	if info, err := os.Stat(r.path); err == nil {
		held = info.Size()
	}
	available, err = availableIn(r.folder)
	r.size = max(r.size, held, min(maxSize, (held+available)/fraction/pieceSize*pieceSize))
	return held, available, err
}

// Refill takes back as much of what has been spent as the volume has room for.
func (r *Reserve) Refill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, available, err := r.measure()
	missing := min(r.size-held, available)
	if err != nil || missing <= 0 || time.Since(r.spent) < refillDelay {
		return err
	}
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	piece := make([]byte, pieceSize)
	_, _ = rand.Read(piece) // so that a file system cannot compress it; this never fails
	for ; missing > 0 && err == nil; missing -= pieceSize {
		_, err = file.Write(piece[:min(missing, pieceSize)])
	}
	if IsFull(err) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// Spend frees one piece, and reports whether there was one for a write of that priority.
func (r *Reserve) Spend(p Priority) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, _, _ := r.measure() // the file can be shortened even if the volume cannot be measured
	floor := r.size / 4 * int64(p)
	if held <= floor {
		return false
	}
	r.spent = time.Now()
	return os.Truncate(r.path, max(floor, held-pieceSize)) == nil
}

// Write calls write again after each piece that it frees, for as long as write finds the
// volume full.
func (r *Reserve) Write(p Priority, write func() error) error {
	for {
		if err := write(); !IsFull(err) || !r.Spend(p) {
			return err
		}
	}
}
