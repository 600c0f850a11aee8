// Package diskreserve keeps disk space in reserve for the writes that must work when a volume is full.
//
// A file holds the space, so that no other program can take it. When a write finds the volume full,
// the file is shortened a chunk at a time until the write succeeds. Start with [Reserve.Write].
package diskreserve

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

	// The reserve's size is the most free space that it has seen, divided by sizeDivisor, within these bounds.
	minSize     = 1 << 20
	maxSize     = 16 << 20
	sizeDivisor = 8

	// chunkSize is small because another program may take whatever a write leaves of a chunk.
	chunkSize = 128 << 10
	// refillDelay gives a write time to use the chunk that was released for it.
	refillDelay = time.Second

	// unlimited is more space than any volume has, yet small enough that sums do not overflow.
	unlimited = 1 << 60
)

// ErrFull marks an error that means a full volume but does not wrap the operating system's error.
var ErrFull = errors.New("the disk is full")

// IsFull reports whether err means that the volume, or the user's quota on it, is full.
func IsFull(err error) bool {
	return slices.ContainsFunc(fullErrors, func(full error) bool { return errors.Is(err, full) })
}

// A Priority says how much of the reserve a write may use. Its value is the number of quarters of the
// reserve that the write must leave.
type Priority int64

const (
	// Essential is for writes that start the server, revoke access or free space.
	Essential Priority = 0
	// Ordinary is for all other changes that a person asks for.
	Ordinary Priority = 1
	// Bulk is for writes that a sandbox can cause.
	Bulk Priority = 2
)

// A Reserve is the reserve file of one folder. Only one process may use it.
type Reserve struct {
	folder, path string

	mu          sync.Mutex
	size        int64 // the size that the file should have, which never decreases
	lastRelease time.Time
}

// New returns the reserve of a folder. A new reserve holds no space until [Reserve.Refill] is called.
func New(folder string) *Reserve {
	return &Reserve{folder: folder, path: filepath.Join(folder, fileName), size: minSize}
}

// Measure returns the size of the full reserve, and how much of the volume is free besides it. The free
// space is negative if the volume has too little to refill the reserve. The size is valid even with an error.
func (r *Reserve) Measure() (size, free int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, available, err := r.measureLocked()
	return r.size, available + held - r.size, err
}

// measureLocked returns the file's current size and the volume's available space, and updates r.size.
func (r *Reserve) measureLocked() (held, available int64, err error) {
	if info, err := os.Stat(r.path); err == nil {
		held = info.Size()
	}
	available, err = availableSpace(r.folder)
	target := (held + available) / sizeDivisor / chunkSize * chunkSize
	r.size = max(r.size, held, min(maxSize, target))
	return held, available, err
}

// Refill grows the file towards its full size, as far as the volume has space.
func (r *Reserve) Refill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, available, err := r.measureLocked()
	missing := min(r.size-held, available)
	if err != nil || missing <= 0 || time.Since(r.lastRelease) < refillDelay {
		return err
	}
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	// The content is random, so that the file system cannot compress it.
	chunk := make([]byte, chunkSize)
	_, _ = rand.Read(chunk) // Read never fails.
	for ; missing > 0 && err == nil; missing -= chunkSize {
		_, err = file.Write(chunk[:min(missing, chunkSize)])
	}
	if IsFull(err) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// Write calls write. For as long as write finds the volume full and the priority allows, it releases a
// chunk and calls write again.
func (r *Reserve) Write(p Priority, write func() error) error {
	for {
		if err := write(); !IsFull(err) || !r.release(p) {
			return err
		}
	}
}

// release frees one chunk, and reports whether there was one for a write of that priority.
func (r *Reserve) release(p Priority) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, _, _ := r.measureLocked() // The file can be shortened even if the volume cannot be measured.
	floor := r.size / 4 * int64(p)
	if held <= floor {
		return false
	}
	r.lastRelease = time.Now()
	return os.Truncate(r.path, max(floor, held-chunkSize)) == nil
}
