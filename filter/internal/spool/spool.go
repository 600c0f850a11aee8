// Package spool keeps a request between its arrival and its sending, in bounded memory.
//
// What does not fit goes to a file that has no name, encrypted with a key that is
// only in memory. So no prompt can be read from the disk, not even after a crash.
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

// How much memory one spool may take, and all together. Nobody waits for it, so a
// sandbox that holds on to it only sends the others to the disk.
const (
	memoryEach = 4 << 20
	memoryAll  = 32 << 20
	// chunkCost is what a chunk takes besides its bytes.
	chunkCost = 64
)

var (
	// ErrTooLarge means that a write would take a spool past its maximum size.
	ErrTooLarge = errors.New("it is too large to be kept")
	// ErrQuota means that a spool's quota is used up.
	ErrQuota = errors.New("too much is waiting to be sent")
)

// An Error means that a spool could not keep its bytes, for lack of quota or because of the disk.
type Error struct{ Err error }

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// A Quota limits the bytes of several spools.
type Quota interface {
	Take(n int64) bool
	Give(n int64)
}

// A Store makes spools that share their memory.
type Store struct {
	folder string
	memory *quota.Quota
}

// NewStore returns a store whose files are in folder, or with "" in the system's temporary one.
func NewStore(folder string) *Store { return &Store{folder: folder, memory: quota.New(memoryAll)} }

// LimitMemory lowers how much memory all spools may take together, or with a large n restores it.
func (s *Store) LimitMemory(n int64) { s.memory.SetLimit(min(n, memoryAll)) }

// A Spool is written first and read after. It may be closed at any time.
type Spool struct {
	store   *Store
	quota   Quota
	maxSize int64

	mu       sync.Mutex
	closed   bool
	size     int64
	chunks   [][]byte // its start
	memory   int64
	file     *os.File // the rest
	key      cipher.Block
	encrypts io.Writer
}

// New returns a spool for up to maxSize bytes, which count against q until it is closed.
func (s *Store) New(q Quota, maxSize int64) *Spool {
	return &Spool{store: s, quota: q, maxSize: maxSize}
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
	switch {
	case s.closed:
		return 0, os.ErrClosed
	case !s.quota.Take(int64(len(p))):
		return 0, ErrQuota
	}
	s.size += int64(len(p))
	if cost := int64(len(p) + chunkCost); s.file == nil && s.memory+cost <= memoryEach && s.store.memory.Take(cost) {
		s.memory, s.chunks = s.memory+cost, append(s.chunks, bytes.Clone(p))
		return len(p), nil
	}
	if s.file == nil {
		if err := s.openFile(); err != nil {
			return 0, err
		}
	}
	return s.encrypts.Write(p)
}

func (s *Spool) openFile() (err error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // which never fails
	if s.key, err = aes.NewCipher(key); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp(s.store.folder, "spool-"); err != nil {
		return err
	}
	_ = os.Remove(s.file.Name()) // on Windows, that is left to Close
	s.encrypts = cipher.StreamWriter{S: s.keyStream(), W: s.file}
	return nil
}

// keyStream needs no nonce, since a key is for one file.
func (s *Spool) keyStream() cipher.Stream { return cipher.NewCTR(s.key, make([]byte, aes.BlockSize)) }

// Size returns how much has been written.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Reader returns a reader from the start, whose Close closes the spool. Like a body
// of net/http's, it gives [io.EOF] with the last bytes, so that a request is known to
// be whole before its origin can answer.
func (s *Spool) Reader() io.ReadCloser {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &reader{Spool: s, left: s.size, rest: bytes.NewReader(nil)}
	if s.file != nil {
		r.rest = cipher.StreamReader{S: s.keyStream(), R: io.NewSectionReader(s.file, 0, s.size)}
	}
	return r
}

type reader struct {
	*Spool
	left          int64
	chunk, offset int
	rest          io.Reader
}

func (r *reader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return 0, os.ErrClosed
	}
	for n < len(p) && r.chunk < len(r.chunks) {
		copied := copy(p[n:], r.chunks[r.chunk][r.offset:])
		if n, r.offset = n+copied, r.offset+copied; r.offset == len(r.chunks[r.chunk]) {
			r.chunk, r.offset = r.chunk+1, 0
		}
	}
	if n == 0 && len(p) > 0 {
		n, err = r.rest.Read(p)
	}
	if r.left -= int64(n); n > 0 && r.left == 0 {
		err = io.EOF
	}
	return n, err
}

// Close gives back all that the spool holds.
func (s *Spool) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed, s.chunks = true, nil
	s.store.memory.Give(s.memory)
	s.quota.Give(s.size)
	if s.file != nil {
		err = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	return err
}
