package sqlite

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
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestBackupIsASnapshotAndBlocksNoWrite(t *testing.T) {
	db := openPopulated(t)
	var (
		copied       bytes.Buffer
		reportedSize int64
	)
	assert.NoError(t, db.Backup(t.Context(), func(size int64) io.Writer {
		reportedSize = size
		return writerFunc(func(page []byte) (int, error) {
			assert.NoError(t, db.PutRecords(t.Context(), []filter.Record{{ID: int64(2 + copied.Len())}}, store.HourlyCounts{{SessionID: "s_1", Hour: 1}: 1}))
			assert.NoError(t, db.exec(t.Context(), "PRAGMA wal_checkpoint(PASSIVE)"))
			return copied.Write(page)
		})
	}))
	wantEqual(t, int64(copied.Len()), reportedSize)

	path := filepath.Join(t.TempDir(), "copy")
	assert.NoError(t, os.WriteFile(path, copied.Bytes(), 0o600))
	assert.NoError(t, Check(t.Context(), path))
	restored := openAt(t, path)
	wantEqual(t, assert.Must(restored.LastRecordID(t.Context()))(t), 1)
	wantEqual(t, assert.Must(restored.HourlyCounts(t.Context(), 0))(t), store.HourlyCounts{{SessionID: "s_1", Hour: 1}: 1}) // This count was only in the WAL.
}

func TestBackupHasNoTraceOfExpiredRecords(t *testing.T) {
	db, now := openPopulated(t), time.Now()
	assert.NoError(t, db.PutRecords(t.Context(), []filter.Record{
		{ID: 2, Session: "s_1", Time: now.Add(-time.Hour), Host: "expired.test", Path: "/expired"},
		{ID: 3, Session: "s_1", Time: now, Host: "kept.test"},
	}, nil))
	assert.NoError(t, db.Expire(t.Context(), now.Add(-time.Minute), now, 0))

	var copied bytes.Buffer
	assert.NoError(t, db.Backup(t.Context(), func(int64) io.Writer { return &copied }))
	wantEqual(t, bytes.Contains(copied.Bytes(), []byte("kept.test")), true)
	wantEqual(t, bytes.Count(copied.Bytes(), []byte("expired")), 0)
}

func TestPageDoesNotWaitForSlowReads(t *testing.T) {
	db := openPopulated(t)
	begun, finish := make(chan struct{}, maxReaders), make(chan struct{})
	var backups sync.WaitGroup
	defer backups.Wait()
	defer close(finish)
	for range maxReaders {
		backups.Go(func() {
			_ = db.Backup(t.Context(), func(int64) io.Writer {
				begun <- struct{}{}
				<-finish
				return io.Discard
			})
		})
	}
	assert.Eventually(t, "each backup to begin or wait", func() bool { return len(begun)+int(db.slowReaders.Stats().WaitCount) == maxReaders })

	ctx, cancel := context.WithTimeout(t.Context(), assert.Timeout)
	defer cancel()
	wantEqual(t, len(assert.Must(db.Records(ctx, store.RecordQuery{RecordFilter: store.RecordFilter{Session: "s_1"}, Limit: 9}))(t)), 1)
}
