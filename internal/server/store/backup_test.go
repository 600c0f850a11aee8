package store

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestABackupIsOfOneMomentAndHoldsUpNoWrite(t *testing.T) {
	s := used(t)
	var (
		copied    bytes.Buffer
		announced int64
	)
	testnet.Check(t, s.Backup(t.Context(), func(size int64) io.Writer {
		announced = size
		return writerFunc(func(page []byte) (int, error) {
			testnet.Check(t, s.PutRecords(t.Context(), []filter.Record{{ID: int64(2 + copied.Len())}}, Tallies{{"s_1", 1}: 1}))
			testnet.Check(t, s.exec(t.Context(), "PRAGMA wal_checkpoint(PASSIVE)"))
			return copied.Write(page)
		})
	}))
	wantEqual(t, int64(copied.Len()), announced)

	path := filepath.Join(t.TempDir(), "copy")
	testnet.Check(t, os.WriteFile(path, copied.Bytes(), 0o600))
	testnet.Check(t, Check(t.Context(), path))
	restored := openAt(t, path)
	wantEqual(t, testnet.Must(restored.LastRecordID(t.Context()))(t), 1)
	wantEqual(t, testnet.Must(restored.Tallies(t.Context(), 0))(t), Tallies{{"s_1", 1}: 1}) // which was only in the log
}

func TestABackupHoldsNoRemainsOfAnExpiredRecord(t *testing.T) {
	s, now := used(t), time.Now()
	testnet.Check(t, s.PutRecords(t.Context(), []filter.Record{
		{ID: 2, Session: "s_1", Time: now.Add(-time.Hour), Host: "expired.test", Path: "/expired"},
		{ID: 3, Session: "s_1", Time: now, Host: "kept.test"},
	}, nil))
	testnet.Check(t, s.Expire(t.Context(), now.Add(-time.Minute), now, 0))

	var copied bytes.Buffer
	testnet.Check(t, s.Backup(t.Context(), func(int64) io.Writer { return &copied }))
	wantEqual(t, bytes.Contains(copied.Bytes(), []byte("kept.test")), true)
	wantEqual(t, bytes.Count(copied.Bytes(), []byte("expired")), 0)
}

func TestAPageWaitsForNoLongRead(t *testing.T) {
	s := used(t)
	begun, finish := make(chan struct{}, maxReaders), make(chan struct{})
	var backups sync.WaitGroup
	defer backups.Wait()
	defer close(finish)
	for range maxReaders {
		backups.Go(func() {
			_ = s.Backup(t.Context(), func(int64) io.Writer {
				begun <- struct{}{}
				<-finish
				return io.Discard
			})
		})
	}
	testnet.Eventually(t, "each backup to begin or wait", func() bool { return len(begun)+int(s.scanners.Stats().WaitCount) == maxReaders })

	ctx, cancel := context.WithTimeout(t.Context(), testnet.Patience)
	defer cancel()
	wantEqual(t, len(testnet.Must(s.Records(ctx, RecordQuery{RecordFilter: RecordFilter{Session: "s_1"}, Limit: 9}))(t)), 1)
}
