package store

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const someSession = "s_0123456789ab"

// recordsWith returns records from the id first on, whose path and detail have text bytes together.
func recordsWith(session string, first, count, host, text int) (records []filter.Record) {
	for i := range count {
		records = append(records, filter.Record{
			ID: int64(first + i), Session: session, Time: noon, Kind: filter.KindIntercepted, Method: "GET", Port: 443,
			Host: fmt.Sprintf("%0*d", host, i*7919%1000), Outcome: filter.Blocked, Reason: filter.Denied, Rule: "*.example.com", Status: 403,
			Path: strings.Repeat("p", text/2), Detail: strings.Repeat("d", text/2), BytesReceived: 50_000, Duration: time.Second,
		})
	}
	return records
}

func sumOfSizes(records []filter.Record) (sum int64) {
	for i := range records {
		sum += SizeOf(&records[i])
	}
	return sum
}

func TestASessionsSizeIsCloseToWhatItsRecordsTake(t *testing.T) {
	for _, c := range []struct{ host, text int }{{15, 20}, {15, 700}, {15, 1300}, {15, 2050}, {250, 20}, {250, 2050}, {250, 4000}} {
		s := openAt(t, filepath.Join(t.TempDir(), "db"))
		onDisk := func() int64 {
			testnet.Check(t, s.exec(t.Context(), "PRAGMA wal_checkpoint"))
			return testnet.Must(fileSize(s.path))(t)
		}
		empty := onDisk()
		testnet.Check(t, s.PutRecords(t.Context(), recordsWith(someSession, 1, 1000, c.host, c.text), nil))
		if size, taken := s.Size(someSession), onDisk()-empty; size < taken*95/100 || size > 2*taken {
			t.Errorf("%+v: the size is %d, and the file has grown by %d", c, size, taken)
		}

		deleted := testnet.Must(s.DeleteRecords(t.Context(), someSession, time.Time{}))(t)
		if left := testnet.Must(fileSize(s.path))(t); deleted.Records != 1000 || s.Size(someSession) != 0 || left != empty {
			t.Errorf("%+v: deleted %+v, which leaves a size of %d and a file of %d bytes, want 0 and %d", c, deleted, s.Size(someSession), left, empty)
		}
	}
}

func TestSizesFollowEveryChangeAndOutlastAReopening(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := openAt(t, path)
	own, other := recordsWith("s_1", 1, 300, 15, 100), recordsWith("s_2", 301, 10, 15, 100)
	for i := range own {
		own[i].Open = true
	}
	testnet.Check(t, s.PutRecords(t.Context(), append(other, own...), nil))
	wantEqual(t, s.Size("s_1"), sumOfSizes(own))

	for i := range own[:299] {
		own[i].Open, own[i].Time, own[i].Outcome = false, noon.Add(time.Duration(i)*time.Hour), []filter.Outcome{filter.Allowed, filter.Failed}[i%2]
	}
	testnet.Check(t, s.PutRecords(t.Context(), own[:299], nil))
	wantEqual(t, testnet.Must(s.DeleteRecords(t.Context(), "s_1", own[100].Time))(t), Deleted{100, sumOfSizes(own[:100])})
	testnet.Check(t, s.Close())

	s = openAt(t, path)
	wantEqual(t, []int64{s.Size("s_1"), s.Size("s_2")}, []int64{sumOfSizes(own[100:]), sumOfSizes(other)})
	testnet.Check(t, s.Expire(t.Context(), own[200].Time, own[298].Time, 0))
	wantEqual(t, []int64{s.Size("s_1"), s.Size("s_2")}, []int64{sumOfSizes(own[200:]), 0})
	wantEqual(t, testnet.Must(s.DeleteRecords(t.Context(), "s_1", time.Time{}))(t).Records, 99)
	wantEqual(t, s.Size("s_1"), sumOfSizes(own[299:])) // an open record stays
}

func TestTheMigrationGivesOlderRecordsTheirSizes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s, want := openAt(t, path), map[string]int64{}
	for i, text := range []int{0, 100, 1300, 2050, 3900, 9000} {
		session := fmt.Sprint("s_", i)
		records := recordsWith(session, 10*i+1, 10, 15+i, text)
		records[0].Open, records[1].NeededRule, records[2].Credential, records[3].FetchedBy, records[4].Model = true, "a", "bb", "ccc", "dddd"
		testnet.Check(t, s.PutRecords(t.Context(), records, nil))
		want[session] = sumOfSizes(records)
	}
	testnet.Check(t, s.exec(t.Context(), `DROP TABLE sizes; ALTER TABLE records DROP COLUMN read;
		ALTER TABLE sessions DROP COLUMN keeps_inspect; ALTER TABLE sessions DROP COLUMN pushes; PRAGMA user_version = 2`))
	testnet.Check(t, s.Close())
	wantEqual(t, openAt(t, path).sizes.bySession, want)
}
