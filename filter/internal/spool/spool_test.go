package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestOverflowGoesToEncryptedFile(t *testing.T) {
	const chunkSize = 333
	store, shared := NewStore(t.TempDir()), quota.New(1<<20)
	store.LimitMemory(1000) // Two chunks fit, with their overhead.
	content := bytes.Repeat([]byte("a prompt. "), 1000)
	s := store.New(shared, 1<<20)
	for chunk := range slices.Chunk(content, chunkSize) {
		assert.Must(s.Write(chunk))(t)
	}
	for range 2 {
		assert.NoError(t, iotest.TestReader(s.Reader(), content))
	}
	onDisk := assert.Must(io.ReadAll(io.NewSectionReader(s.file, 0, 1<<20)))(t)
	if len(onDisk) != len(content)-2*chunkSize || bytes.Contains(onDisk, []byte("prompt")) {
		t.Errorf("the file has %d bytes, want all but two chunks, encrypted: %.40q", len(onDisk), onDisk)
	}

	r := s.Reader()
	assert.NoError(t, s.Close())
	assert.NoError(t, r.Close())
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a read after Close returned %v, want os.ErrClosed", err)
	}
	if store.memory.Used() != 0 || shared.Used() != 0 {
		t.Errorf("after Close, %d bytes of memory and %d of the quota are still taken", store.memory.Used(), shared.Used())
	}
}

func TestReaderReturnsEOFWithLastBytes(t *testing.T) {
	for name, memory := range map[string]int64{"on disk": 0, "in memory and on disk": 100, "in memory": 1000} {
		t.Run(name, func(t *testing.T) {
			store := NewStore(t.TempDir())
			store.LimitMemory(memory)
			s := store.New(quota.New(20), 20)
			for range 2 {
				assert.Must(s.Write(make([]byte, 10)))(t)
			}
			r := s.Reader()
			assert.Must(io.ReadFull(r, make([]byte, 19)))(t)
			if n, err := r.Read(make([]byte, 1)); n != 1 || !errors.Is(err, io.EOF) {
				t.Errorf("the last read returned %d, %v, want 1, EOF", n, err)
			}
			assert.NoError(t, r.Close())
		})
	}
}

func TestSpoolsShareQuota(t *testing.T) {
	store, shared := NewStore(t.TempDir()), quota.New(10)
	first, second := store.New(shared, 1<<20), store.New(shared, 1<<20)
	assert.Must(first.Write(make([]byte, 6)))(t)
	if _, err := second.Write(make([]byte, 6)); !errors.Is(err, errQuotaExceeded) {
		t.Errorf("got %v, want the quota to be exceeded", err)
	}
	assert.NoError(t, first.Close())
	assert.Must(second.Write(make([]byte, 10)))(t)
}
