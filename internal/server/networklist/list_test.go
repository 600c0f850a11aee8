package networklist_test

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	modernc "modernc.org/sqlite"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
	"github.com/sandstile/sandstile/internal/server/networklist"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// openStore returns an empty store, and the path of its file.
func openStore(t testing.TB) (store.RecordStore, string) {
	path := filepath.Join(t.TempDir(), "db")
	s := assert.Must(sqlite.Open(t.Context(), path, diskreserve.New(filepath.Dir(path))))(t)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s, path
}

func openList(t testing.TB, s store.RecordStore, options networklist.Options) *networklist.List {
	options.Limits = networklist.Limits{Retention: 30 * duration.Day, DailyRecords: cmp.Or(options.DailyRecords, 1<<30), Disk: cmp.Or(options.Disk, 1<<30)}
	l := assert.Must(networklist.Open(t.Context(), s, options))(t)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

func newRecord(session string, open bool) *filter.Record {
	return &filter.Record{Session: session, Time: time.Now(), Outcome: filter.Allowed, Open: open}
}

func allRecords(t *testing.T, l *networklist.List) []filter.Record {
	return assert.Must(l.Records(t.Context(), store.RecordQuery{RecordFilter: store.RecordFilter{Session: "s_1"}, OldestFirst: true, Limit: 1 << 30}))(t)
}

func TestRecordUpdatedWithinABatchIsWrittenOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := openStore(t)
		batches := make(chan string, 9)
		start := time.Now()
		l := openList(t, s, networklist.Options{OnWritten: func(records []filter.Record) {
			batch := []byte(time.Since(start).String())
			for _, r := range records {
				batch = fmt.Append(batch, " ", r.ID, r.Open)
			}
			batches <- string(batch)
		}})

		short, long := newRecord("s_1", true), newRecord("s_1", true)
		assert.NoError(t, l.Record(t.Context(), short))
		assert.NoError(t, l.Record(t.Context(), long))
		short.Open, long.Open = false, false
		assert.NoError(t, l.Record(t.Context(), short))
		time.Sleep(time.Second)
		assert.NoError(t, l.Record(t.Context(), long))

		for _, want := range []string{"100ms 1 false 2 true", "1.1s 2 false"} {
			if got := <-batches; got != want {
				t.Errorf("wrote %q, want %q", got, want)
			}
		}
	})
}

func TestFullQueueSlowsRequestsAndDropsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 9000
		s, _ := openStore(t)
		slowDisk := make(chan struct{})
		l := openList(t, s, networklist.Options{OnWritten: func([]filter.Record) { <-slowDisk }})
		open := newRecord("s_1", true)
		assert.NoError(t, l.Record(t.Context(), open))
		time.Sleep(time.Second)

		failures := make(chan error, count)
		var requests sync.WaitGroup
		requests.Go(func() {
			for range count {
				failures <- l.Record(t.Context(), newRecord("s_1", false))
			}
		})
		synctest.Wait()
		if len(failures) == count {
			t.Error("the queue has no bound")
		}
		open.Open = false
		assert.NoError(t, l.Record(t.Context(), open)) // An update never waits.

		close(slowDisk)
		for range count {
			assert.NoError(t, <-failures)
		}
		requests.Wait()
		if got := allRecords(t, l); len(got) != count+1 || got[0].Open {
			t.Errorf("got %d records, the first %+v, want %d complete ones", len(got), got[0], count+1)
		}
	})
}

func TestFailingStoreRefusesRequestsAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, path := openStore(t)
		core, logs := observer.New(zap.InfoLevel)
		l := openList(t, s, networklist.Options{Logger: zap.New(core)})
		execSQL(t, path, "CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, 'no space'); END")

		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		time.Sleep(time.Minute)
		assert.ErrorContains(t, l.Err(), "no space")
		assert.ErrorContains(t, l.Record(t.Context(), newRecord("s_1", false)), "cannot be written")

		execSQL(t, path, "DROP TRIGGER full")
		time.Sleep(time.Minute)
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		if got := allRecords(t, l); len(got) != 3 || logs.Len() != 2 {
			t.Errorf("got %d records and the log %v, want all three, and one line each for failing and recovering", len(got), logs.All())
		}
	})
}

// hang is called by the SQL function of that name.
var hang func()

func init() {
	modernc.MustRegisterScalarFunction("hang", 0, func(*modernc.FunctionContext, []driver.Value) (driver.Value, error) {
		hang()
		return nil, nil
	})
}

// execSQL runs a statement on a connection of its own, once the list is idle.
func execSQL(t *testing.T, path, statement string) {
	synctest.Wait()
	db := assert.Must(sql.Open("sqlite", path))(t)
	defer db.Close()
	assert.Must(db.ExecContext(t.Context(), statement))(t)
}

func TestHungStoreDelaysRequestsAndThenRefusesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, path := openStore(t)
		core, logs := observer.New(zap.InfoLevel)
		l := openList(t, s, networklist.Options{Logger: zap.New(core)})
		disk, release := context.WithCancel(t.Context())
		hang = func() { <-disk.Done() }
		execSQL(t, path, "CREATE TRIGGER slow BEFORE INSERT ON records BEGIN SELECT hang(); END")

		start, admitted := time.Now(), 0
		for admitted < 99 && l.Record(t.Context(), newRecord("s_1", false)) == nil {
			admitted++
			time.Sleep(300 * time.Millisecond)
		}
		if waited := time.Since(start); admitted != 4 || waited != 10100*time.Millisecond {
			t.Errorf("%d requests were let out before a refusal at %s, want those of one second, and a refusal when the write is 10 s old", admitted, waited)
		}
		assert.ErrorContains(t, l.Err(), "has not finished a write")

		release()
		time.Sleep(time.Second)
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		if got := allRecords(t, l); len(got) != admitted+2 || logs.Len() != 2 {
			t.Errorf("got %d records and the log %v, want %d, and one line each for failing and recovering", len(got), logs.All(), admitted+2)
		}
	})
}

func TestOneSuccessfulBatchDoesNotEndAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, path := openStore(t)
		core, logs := observer.New(zap.InfoLevel)
		l := openList(t, s, networklist.Options{Logger: zap.New(core)})
		const failAfterID = "DROP TRIGGER IF EXISTS full; CREATE TRIGGER full BEFORE INSERT ON records WHEN new.id > %d BEGIN SELECT RAISE(FAIL, 'no space'); END"
		execSQL(t, path, fmt.Sprintf(failAfterID, 0))
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		time.Sleep(time.Minute)
		assert.ErrorContains(t, l.Record(t.Context(), newRecord("s_1", false)), "cannot be written")

		execSQL(t, path, fmt.Sprintf(failAfterID, 1))
		time.Sleep(time.Minute)
		if got := allRecords(t, l); len(got) != 1 || logs.Len() != 1 {
			t.Errorf("got %d records and the log %v, want the first, and only the failure", len(got), logs.All())
		}
		execSQL(t, path, "DROP TRIGGER full")
	})
}

func TestRepeatedExpiryFailureIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, path := openStore(t)
		core, logs := observer.New(zap.InfoLevel)
		l := openList(t, s, networklist.Options{Logger: zap.New(core)})
		execSQL(t, path, "CREATE TRIGGER full BEFORE DELETE ON records BEGIN SELECT RAISE(FAIL, 'no space'); END")
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		l.SetLimits(networklist.Limits{Retention: time.Minute})
		time.Sleep(10 * time.Minute)
		if logs.Len() != 1 {
			t.Errorf("got the log %v, want one line", logs.All())
		}
	})
}

func TestRecordsLeftOpenAreCutAtTheNextStart(t *testing.T) {
	s, _ := openStore(t)
	l := openList(t, s, networklist.Options{})
	assert.NoError(t, l.Record(t.Context(), newRecord("s_1", true)))
	assert.NoError(t, l.Close())

	l = openList(t, s, networklist.Options{})
	assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
	if got := allRecords(t, l); len(got) != 2 || got[0].Open || got[0].Outcome != filter.Failed || got[0].Reason != filter.Cut || got[1].Outcome != filter.Allowed {
		t.Errorf("got %+v", got)
	}
}

func TestDailyLimitIsPerSessionAndSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := openStore(t)
		l := openList(t, s, networklist.Options{Limits: networklist.Limits{DailyRecords: 2}})
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		time.Sleep(2 * time.Hour)
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		assert.NoError(t, l.Close())

		l = openList(t, s, networklist.Options{Limits: networklist.Limits{DailyRecords: 2}})
		assert.ErrorContains(t, l.Record(t.Context(), newRecord("s_1", false)), "limit of 2 records")
		assert.NoError(t, l.Record(t.Context(), newRecord("s_2", false)))
		time.Sleep(22 * time.Hour)
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		assert.ErrorContains(t, l.Record(t.Context(), newRecord("s_1", false)), "limit of 2 records")
	})
}

func TestRecordsExpireWithoutARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := openStore(t)
		l := assert.Must(networklist.Open(t.Context(), s, networklist.Options{Limits: networklist.Limits{Retention: time.Hour, DailyRecords: 9, Disk: 1 << 20}}))(t)
		defer l.Close()
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
		for _, want := range []int{1, 0} {
			time.Sleep(45 * time.Minute)
			if len(allRecords(t, l)) != want {
				t.Errorf("got %d records, want %d", len(allRecords(t, l)), want)
			}
		}
	})
}

// recordTunnel makes the three calls that the filter makes for one tunnel.
func recordTunnel(b *testing.B, l *networklist.List, host string) {
	r := filter.Record{
		Session: "s_0123456789ab", Time: time.Now(), Kind: filter.KindTunnel, Method: "CONNECT", Host: host, Port: 443,
		Outcome: filter.Allowed, Rule: "*.example.com", Open: true,
	}
	first := l.Record(b.Context(), &r)
	r.Address, r.Status = netip.AddrPortFrom(netip.AddrFrom4([4]byte{93, 184, 216, 34}), 443), 200
	second := l.Record(b.Context(), &r)
	r.Open, r.BytesSent, r.BytesReceived, r.Duration = false, 2000, 50_000, time.Millisecond
	if third := l.Record(b.Context(), &r); first != nil || second != nil || third != nil {
		b.Fatal(first, second, third)
	}
}

// BenchmarkRecording gives the time for one request's record to reach the disk
// when the writer is never idle, and the part of it that the request itself spends.
func BenchmarkRecording(b *testing.B) {
	const burst = 2000 // This many records fit into the queue.
	s, _ := openStore(b)
	l := openList(b, s, networklist.Options{})
	hosts := make([]string, 50)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("host%d.example.com", i)
	}

	var inRequests time.Duration
	for b.Loop() {
		start := time.Now()
		for i := range burst {
			recordTunnel(b, l, hosts[i%len(hosts)])
		}
		inRequests += time.Since(start)
		assert.Must(l.Records(b.Context(), store.RecordQuery{}))(b) // Reading waits for the write.
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*burst), "ns/request")
	b.ReportMetric(float64(inRequests.Nanoseconds())/float64(b.N*burst), "ns-in-request")
}
