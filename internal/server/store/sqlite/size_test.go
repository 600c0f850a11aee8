package sqlite

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const sessionID = "s_0123456789ab"

// newRecords returns records with consecutive ids. The path and the detail of each have textLength bytes together.
func newRecords(session string, firstID, count, hostLength, textLength int) (records []filter.Record) {
	for i := range count {
		records = append(records, filter.Record{
			ID: int64(firstID + i), Session: session, Time: noon, Kind: filter.KindIntercepted, Method: "GET", Port: 443,
			Host: fmt.Sprintf("%0*d", hostLength, i*7919%1000), Outcome: filter.Blocked, Reason: filter.Denied, Rule: "*.example.com", Status: 403,
			Path: strings.Repeat("p", textLength/2), Detail: strings.Repeat("d", textLength/2), BytesReceived: 50_000, Duration: time.Second,
		})
	}
	return records
}

func totalSize(records []filter.Record) (sum int64) {
	for i := range records {
		sum += new(DB).RecordSize(&records[i])
	}
	return sum
}

func TestSessionSizeIsCloseToTheFilesGrowth(t *testing.T) {
	for _, c := range []struct{ host, text int }{{15, 20}, {15, 700}, {15, 1300}, {15, 2050}, {250, 20}, {250, 2050}, {250, 4000}} {
		db := openAt(t, filepath.Join(t.TempDir(), "db"))
		onDisk := func() int64 {
			assert.NoError(t, db.exec(t.Context(), "PRAGMA wal_checkpoint"))
			return assert.Must(fileSize(db.path))(t)
		}
		empty := onDisk()
		assert.NoError(t, db.PutRecords(t.Context(), newRecords(sessionID, 1, 1000, c.host, c.text), nil))
		if size, taken := db.SessionSize(sessionID), onDisk()-empty; size < taken*95/100 || size > 2*taken {
			t.Errorf("%+v: the size is %d, and the file has grown by %d", c, size, taken)
		}

		deleted := assert.Must(db.DeleteRecords(t.Context(), sessionID, time.Time{}))(t)
		if left := assert.Must(fileSize(db.path))(t); deleted.Records != 1000 || db.SessionSize(sessionID) != 0 || left != empty {
			t.Errorf("%+v: deleted %+v, which leaves a size of %d and a file of %d bytes, want 0 and %d", c, deleted, db.SessionSize(sessionID), left, empty)
		}
	}
}

func TestMigrationComputesTheSizesOfOlderRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db, want := openAt(t, path), map[string]int64{}
	for i, text := range []int{0, 100, 1300, 2050, 3900, 9000} {
		session := fmt.Sprint("s_", i)
		records := newRecords(session, 10*i+1, 10, 15+i, text)
		records[0].Open, records[1].NeededRule, records[2].Credential, records[3].FetchedBy, records[4].Model = true, "a", "bb", "ccc", "dddd"
		assert.NoError(t, db.PutRecords(t.Context(), records, nil))
		want[session] = totalSize(records)
	}
	assert.NoError(t, db.exec(t.Context(), `DROP TABLE sizes; ALTER TABLE records DROP COLUMN read;
		ALTER TABLE sessions DROP COLUMN keeps_inspect; ALTER TABLE sessions DROP COLUMN pushes; PRAGMA user_version = 2`))
	assert.NoError(t, db.Close())
	// Only the third migration is undone above, so only that one may run again.
	migrated := assert.Must(open(t.Context(), path, reserveFor(path), migrations()[:3]))(t)
	defer migrated.Close()
	wantEqual(t, migrated.sizes.bySession, want)
}
