package store_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func recordsOf(t *testing.T, db store.RecordStore, sessionID string) []filter.Record {
	query := store.RecordQuery{RecordFilter: store.RecordFilter{Session: sessionID}, OldestFirst: true, Limit: 1 << 30}
	return assert.Must(db.Records(t.Context(), query))(t)
}

// recordFields returns the fields of a record by name. It replaces a nested struct, such as Usage, by
// that struct's fields.
func recordFields(record *filter.Record) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	var add func(prefix string, value reflect.Value)
	add = func(prefix string, value reflect.Value) {
		for field, fieldValue := range value.Fields() {
			switch {
			case !field.IsExported():
			case field.Type.Kind() == reflect.Struct && field.Type.Field(0).IsExported():
				add(prefix+field.Name+".", fieldValue)
			default:
				fields[prefix+field.Name] = fieldValue
			}
		}
	}
	add("", reflect.ValueOf(record).Elem())
	return fields
}

// changeField gives a field a value that a store must keep exactly.
func changeField(t *testing.T, name string, field reflect.Value) {
	switch value := field.Addr().Interface().(type) {
	case *time.Time:
		*value = value.Add(time.Second)
	case *time.Duration:
		*value = 3 * time.Microsecond
	case *netip.AddrPort:
		*value = netip.MustParseAddrPort("[2606:2800::1]:80")
	case *bool:
		*value = true
	case *int64:
		*value = 1 << 40
	default:
		switch {
		case field.CanInt():
			field.SetInt(100)
		case field.CanUint():
			field.SetUint(100)
		case field.Kind() == reflect.String:
			field.SetString("/'; DROP TABLE records; --")
		default:
			t.Fatalf("filter.Record.%s has the type %s: add a case for it to changeField", name, field.Type())
		}
	}
}

// This test changes one field in one record of a batch at a time. The other records keep the field's
// zero value, so it also catches a store that mixes up the rows of a batch.
func TestEveryRecordFieldIsStored(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		db := open()
		names := slices.Sorted(maps.Keys(recordFields(new(filter.Record))))
		names = slices.DeleteFunc(names, func(name string) bool { return name == "ID" })
		for i, name := range names {
			// The batches end before, at and after 128 rows, where SQLite's store starts another statement.
			batch := make([]filter.Record, 126+i)
			for j := range batch {
				batch[j] = filter.Record{ID: int64(j + 1), Time: noon}
			}
			changed := &batch[0]
			if i%2 == 1 {
				changed = &batch[len(batch)-1]
			}
			changeField(t, name, recordFields(changed)[name])
			assert.NoError(t, db.PutRecords(t.Context(), batch, nil))

			got := recordsOf(t, db, "")
			if changed.Session != "" {
				got = append(got, recordsOf(t, db, changed.Session)...)
				slices.SortFunc(got, func(a, b filter.Record) int { return int(a.ID - b.ID) })
			}
			wantEqual(t, got, batch)
			if t.Failed() {
				t.Fatalf("the store does not keep filter.Record.%s. For SQLite, add the field to recordColumns in "+
					"internal/server/store/sqlite/columns.go, and add its column with a new file in sqlite/migrations", name)
			}
		}
	})
}

func TestRecordsAndCountsSurviveReopening(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		record := filter.Record{ID: 7, Time: noon}
		for name, field := range recordFields(&record) {
			changeField(t, name, field)
		}
		earlierState := filter.Record{ID: record.ID, Session: record.Session}
		counts := store.HourlyCounts{{SessionID: "s_1", Hour: store.HourOf(noon)}: 1}
		db := open()
		assert.NoError(t, db.PutRecords(t.Context(), []filter.Record{earlierState, record}, counts))
		assert.NoError(t, db.Close())

		db = open()
		wantEqual(t, recordsOf(t, db, record.Session), []filter.Record{record})
		wantEqual(t, assert.Must(db.HourlyCounts(t.Context(), store.HourOf(noon)))(t), counts)
	})
}

func TestHourlyCountsAddUpOverBatches(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		db := open()
		want := store.HourlyCounts{}
		for _, sessions := range []int{1, 128, 257} {
			counts := store.HourlyCounts{}
			for i := range sessions {
				key := store.SessionHour{SessionID: fmt.Sprint("s_", i), Hour: store.Hour(i % 3)}
				counts[key] = i + 1
				want[key] += i + 1
			}
			assert.NoError(t, db.PutRecords(t.Context(), nil, counts))
		}
		wantEqual(t, assert.Must(db.HourlyCounts(t.Context(), 0))(t), want)
	})
}

func TestPagesAndHostsAgreeWithAFullScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]filter.Record, 300)
	for i := range records {
		records[i] = filter.Record{
			ID:      int64(1 + i*128), // The gaps spread the ids over a wide range.
			Session: []string{"s_1", "s_1", "s_2"}[random.IntN(3)],
			Host:    []string{"a.test", "b.test"}[random.IntN(2)],
			Outcome: []filter.Outcome{filter.Allowed, filter.Blocked, filter.Failed, "of a later version"}[random.IntN(4)],
			Time:    noon.Add(time.Duration(i+random.IntN(60)) * time.Second), // Times need not rise with ids.
		}
	}
	var filters []store.RecordFilter
	for _, host := range []string{"", "a.test"} {
		for _, outcome := range []filter.Outcome{"", filter.Allowed, filter.Blocked} {
			for _, since := range []time.Time{{}, records[100].Time, records[250].Time, noon.Add(time.Hour)} {
				filters = append(filters, store.RecordFilter{Session: "s_1", Host: host, Outcome: outcome, Since: since})
			}
		}
	}

	forEachImplementation(t, func(t *testing.T, open openFunc) {
		db := open()
		for batch := range slices.Chunk(records, 23) {
			assert.NoError(t, db.PutRecords(t.Context(), batch, nil))
		}
		for _, f := range filters {
			var want []int64
			for _, r := range records {
				if r.Session == f.Session && (f.Host == "" || r.Host == f.Host) && (f.Outcome == "" || r.Outcome == f.Outcome) && !r.Time.Before(f.Since) {
					want = append(want, r.ID)
				}
			}
			for _, oldestFirst := range []bool{true, false} {
				got := idsOfAllPages(t, db, store.RecordQuery{RecordFilter: f, OldestFirst: oldestFirst, Limit: 25}, len(want))
				if !slices.Equal(got, want) {
					t.Errorf("%+v: got %v, want %v", f, got, want)
				}
				slices.Reverse(want)
			}
			requests := 0
			for _, host := range assert.Must(db.Hosts(t.Context(), f))(t) {
				requests += host.Requests
			}
			wantEqual(t, requests, len(want))
		}
	})
}

// idsOfAllPages follows a query to its last page, or until it has more than limit ids.
func idsOfAllPages(t *testing.T, db store.RecordStore, query store.RecordQuery, limit int) (ids []int64) {
	for len(ids) <= limit {
		page := assert.Must(db.Records(t.Context(), query))(t)
		for _, record := range page {
			ids = append(ids, record.ID)
		}
		if len(page) < query.Limit {
			break
		}
		query.Cursor = ids[len(ids)-1]
	}
	return ids
}

func TestSessionSizesFollowEveryChangeAndSurviveReopening(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		db := open()
		sizeOf := func(records []filter.Record) (sum int64) {
			for i := range records {
				sum += db.RecordSize(&records[i])
			}
			return sum
		}
		records := make([]filter.Record, 310)
		for i := range records {
			records[i] = filter.Record{ID: int64(i + 1), Session: "s_2", Time: noon, Host: "a.test", Outcome: filter.Blocked, Path: strings.Repeat("p", 100)}
		}
		own, other := records[:300], records[300:]
		for i := range own {
			own[i].Session, own[i].Open = "s_1", true
		}
		assert.NoError(t, db.PutRecords(t.Context(), records, nil))
		wantEqual(t, db.SessionSize("s_1"), sizeOf(own))

		for i := range own[:299] {
			own[i].Open = false
			own[i].Time = noon.Add(time.Duration(i) * time.Hour)
			own[i].Outcome = []filter.Outcome{filter.Allowed, filter.Failed}[i%2]
		}
		assert.NoError(t, db.PutRecords(t.Context(), own[:299], nil))
		wantEqual(t, assert.Must(db.DeleteRecords(t.Context(), "s_1", own[100].Time))(t), store.Deletion{Records: 100, Bytes: sizeOf(own[:100])})
		assert.NoError(t, db.Close())

		db = open()
		wantEqual(t, []int64{db.SessionSize("s_1"), db.SessionSize("s_2")}, []int64{sizeOf(own[100:]), sizeOf(other)})
		assert.NoError(t, db.Expire(t.Context(), own[200].Time, own[298].Time, 0))
		wantEqual(t, []int64{db.SessionSize("s_1"), db.SessionSize("s_2")}, []int64{sizeOf(own[200:]), 0})
		wantEqual(t, assert.Must(db.DeleteRecords(t.Context(), "s_1", time.Time{}))(t).Records, 99)
		wantEqual(t, db.SessionSize("s_1"), sizeOf(own[299:])) // The open record stays.
	})
}

func TestFutureRecordsDoNotStopExpiry(t *testing.T) {
	forEachImplementation(t, func(t *testing.T, open openFunc) {
		const futureRecords = 1000 // This is as many as SQLite's store examines at once.
		records := make([]filter.Record, futureRecords+1)
		for i := range records {
			records[i] = filter.Record{ID: int64(i + 1), Time: noon.AddDate(10, 0, 0)}
		}
		records[futureRecords].Time = noon.Add(-time.Hour)
		db := open()
		assert.NoError(t, db.PutRecords(t.Context(), records, nil))
		assert.NoError(t, db.Expire(t.Context(), noon, noon, 0))
		wantEqual(t, assert.Must(db.Records(t.Context(), store.RecordQuery{Limit: 1}))(t)[0].ID, futureRecords)
	})
}
