// Package spool buffers request bodies and WebSocket messages until they are sent, in bounded
// memory. Start reading at [Store.New].
//
// Data that does not fit in memory goes to an unlinked temporary file, encrypted with a key that
// exists only in memory. So no prompt can be read from the disk, not even after a crash.
package spool

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/sandstile/sandstile/filter/internal/quota"
)

// A spool never waits for memory. If one sandbox holds all of it, the other spools use the disk.
const (
	maxSpoolMemory = 4 << 20
	maxStoreMemory = 32 << 20
	// chunkOverhead is the memory that a chunk takes in addition to its bytes.
	chunkOverhead = 64
)

// ErrTooLarge means that a write would make a spool exceed its maximum size.
var ErrTooLarge = errors.New("it is too large to be kept")

var errQuotaExceeded = errors.New("too much is waiting to be sent")

// An Error means that a spool could not store data, because its quota is used up or the disk failed.
type Error struct{ Err error }

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// A Quota limits the total size of several spools, in memory and on disk.
type Quota interface {
	// Take takes n bytes if they are free, and reports whether it did.
	Take(n int64) bool
	// Give gives back n bytes.
	Give(n int64)
}

// A Store creates spools that share one memory limit and one folder.
type Store struct {
	folder string
	memory *quota.Quota
}

// NewStore returns a store that creates its files in folder. If folder is empty, it uses the
// system's temporary folder.
func NewStore(folder string) *Store {
	return &Store{folder: folder, memory: quota.New(maxStoreMemory)}
}

// LimitMemory sets how much memory all spools may use together. It cannot raise the limit above
// that of a new store.
func (s *Store) LimitMemory(n int64) { s.memory.SetLimit(min(n, maxStoreMemory)) }

// New returns an empty spool for up to maxSize bytes, which count against q until it is closed.
func (s *Store) New(q Quota, maxSize int64) *Spool {
	return &Spool{store: s, quota: q, maxSize: maxSize}
}

// A Spool is a buffer that is first written and then read. It may be closed at any time, from any
// goroutine. Its first bytes are in memory, and the rest is in a file.
type Spool struct {
	store   *Store
	quota   Quota
	maxSize int64

	mu         sync.Mutex
	closed     bool
	size       int64
	chunks     [][]byte
	memoryUsed int64    // taken from the store for chunks
	file       *os.File // nil while everything fits in memory
	cipher     cipher.Block
	fileWriter io.Writer // encrypts into file
}

// Size returns how many bytes have been written.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Fits reports whether n more bytes are within the spool's maximum size.
func (s *Spool) Fits(n int64) bool { return n <= s.maxSize-s.Size() }

// Write appends p. It fails with [ErrTooLarge] or an [*Error].
func (s *Spool) Write(p []byte) (int, error) {
	if !s.Fits(int64(len(p))) {
		return 0, ErrTooLarge
	}
	n, err := s.write(p)
	if err != nil {
		return n, &Error{err}
	}
	return n, nil
}

func (s *Spool) write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, os.ErrClosed
	}
	if !s.quota.Take(int64(len(p))) {
		return 0, errQuotaExceeded
	}
	s.size += int64(len(p))

	if s.file == nil {
		cost := int64(len(p) + chunkOverhead)
		if s.memoryUsed+cost <= maxSpoolMemory && s.store.memory.Take(cost) {
			s.memoryUsed += cost
			s.chunks = append(s.chunks, bytes.Clone(p))
			return len(p), nil
		}
		if err := s.createFileLocked(); err != nil {
			return 0, err
		}
	}
	return s.fileWriter.Write(p)
}

func (s *Spool) createFileLocked() error {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(s.store.folder, "spool-")
	if err != nil {
		return err
	}
	_ = os.Remove(file.Name()) // Windows cannot remove an open file, so Close tries again.
	s.cipher, s.file = block, file
	s.fileWriter = cipher.StreamWriter{S: s.keyStream(), W: file}
	return nil
}

// keyStream returns the key stream from the start of the file. A zero IV is safe, because each key
// encrypts only one file.
func (s *Spool) keyStream() cipher.Stream {
	return cipher.NewCTR(s.cipher, make([]byte, aes.BlockSize))
}

// Reader returns a reader of the spool from its start. Closing the reader closes the spool.
//
// Like a body from net/http, the reader returns [io.EOF] together with the last bytes. So the
// sender knows that a request is complete before the origin can answer it.
func (s *Spool) Reader() io.ReadCloser {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &reader{Spool: s, remaining: s.size, fileReader: bytes.NewReader(nil)}
	if s.file != nil {
		r.fileReader = cipher.StreamReader{S: s.keyStream(), R: io.NewSectionReader(s.file, 0, s.size)}
	}
	return r
}

// Close releases the spool's memory, quota and file. Later reads and writes fail.
func (s *Spool) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed, s.chunks = true, nil
	s.store.memory.Give(s.memoryUsed)
	s.quota.Give(s.size)
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	_ = os.Remove(s.file.Name())
	return err
}

// A reader reads a spool's chunks, and then its file.
type reader struct {
	*Spool
	remaining     int64
	chunk, offset int // the position in chunks
	fileReader    io.Reader
}

func (r *reader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return 0, os.ErrClosed
	}
	for n < len(p) && r.chunk < len(r.chunks) {
		copied := copy(p[n:], r.chunks[r.chunk][r.offset:])
		n += copied
		r.offset += copied
		if r.offset == len(r.chunks[r.chunk]) {
			r.chunk++
			r.offset = 0
		}
	}
	if n == 0 && len(p) > 0 {
		n, err = r.fileReader.Read(p)
	}
	r.remaining -= int64(n)
	if n > 0 && r.remaining == 0 {
		err = io.EOF
	}
	return n, err
}
