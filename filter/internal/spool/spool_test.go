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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestWhatIsPastTheMemoryIsOnDiskEncrypted(t *testing.T) {
	store, shared := NewStore(t.TempDir()), quota.New(1<<20)
	store.memory.SetLimit(1000)
	content, s := bytes.Repeat([]byte("a prompt. "), 1000), store.New(shared, 1<<20)
	for chunk := range slices.Chunk(content, 333) {
		testnet.Must(s.Write(chunk))(t)
	}
	for range 2 {
		testnet.Check(t, iotest.TestReader(s.Reader(), content))
	}
	onDisk := testnet.Must(io.ReadAll(io.NewSectionReader(s.file, 0, 1<<20)))(t)
	if len(onDisk) != len(content)-2*333 || bytes.Contains(onDisk, []byte("prompt")) {
		t.Errorf("the file has %d bytes: %.40q", len(onDisk), onDisk)
	}

	r := s.Reader()
	testnet.Check(t, errors.Join(s.Close(), r.Close()))
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, os.ErrClosed) || store.memory.Used() != 0 || shared.Used() != 0 {
		t.Errorf("after Close a read gives %v, with %d and %d bytes taken", err, store.memory.Used(), shared.Used())
	}
}

func TestTheEndComesWithTheLastBytes(t *testing.T) {
	for _, memory := range []int64{0, 100, 1000} { // on disk, in both, and in memory
		store := NewStore(t.TempDir())
		store.memory.SetLimit(memory)
		s := store.New(quota.New(20), 20)
		for range 2 {
			testnet.Must(s.Write(make([]byte, 10)))(t)
		}
		r := s.Reader()
		testnet.Must(io.ReadFull(r, make([]byte, 19)))(t)
		if n, err := r.Read(make([]byte, 1)); n != 1 || !errors.Is(err, io.EOF) {
			t.Errorf("with %d bytes of memory, the last read gave %d, %v", memory, n, err)
		}
		testnet.Check(t, r.Close())
	}
}

func TestSpoolsShareAQuota(t *testing.T) {
	store, shared := NewStore(t.TempDir()), quota.New(10)
	first, second := store.New(shared, 1<<20), store.New(shared, 1<<20)
	testnet.Must(first.Write(make([]byte, 6)))(t)
	if _, err := second.Write(make([]byte, 6)); !errors.Is(err, ErrQuota) {
		t.Errorf("got %v", err)
	}
	testnet.Check(t, first.Close())
	testnet.Must(second.Write(make([]byte, 10)))(t)
}
