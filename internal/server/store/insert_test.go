package store

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// change gives a field another value than zero.
func change(field reflect.Value) {
	switch value := field.Addr().Interface().(type) {
	case *time.Time:
		*value = value.Add(time.Second)
	case *netip.AddrPort:
		*value = netip.MustParseAddrPort("93.184.216.1:443")
	case *bool:
		*value = true
	case *uint16:
		*value = 1
	default:
		if field.CanInt() {
			field.SetInt(int64(time.Second))
		} else {
			field.SetString("other")
		}
	}
}

func TestARecordKeepsTheOneFieldInWhichItDiffersFromItsBatch(t *testing.T) {
	var fields [][]int
	for field := range reflect.TypeFor[filter.Record]().Fields() {
		switch field.Name {
		case "ID":
		case "Usage":
			for part := range field.Type.Fields() {
				fields = append(fields, append(field.Index[:1:1], part.Index...))
			}
		default:
			fields = append(fields, field.Index)
		}
	}

	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	for i, field := range fields {
		batch := make([]filter.Record, rowsPerInsert+i-2) // so that its end falls before, at and past a statement's
		for j := range batch {
			batch[j] = filter.Record{ID: int64(j + 1), Time: noon}
		}
		odd := &batch[i%2*(len(batch)-1)]
		change(reflect.ValueOf(odd).Elem().FieldByIndex(field))
		testnet.Check(t, s.PutRecords(t.Context(), batch, nil))
		wantEqual(t, testnet.Must(query(t.Context(), s, scanRecord, "SELECT "+recordColumns+" FROM records ORDER BY id"))(t), batch)
	}
}

func TestTalliesAddUpOverBatchesOfManySessions(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	want := Tallies{}
	for _, sessions := range []int{1, rowsPerInsert, 2*rowsPerInsert + 1} {
		tallies := Tallies{}
		for i := range sessions {
			at := SessionHour{fmt.Sprint("s_", i), Hour(i % 3)}
			tallies[at] = i + 1
			want[at] += i + 1
		}
		testnet.Check(t, s.PutRecords(t.Context(), nil, tallies))
	}
	wantEqual(t, testnet.Must(s.Tallies(t.Context(), 0))(t), want)
}

// BenchmarkBatch puts 1,000 records at a time.
func BenchmarkBatch(b *testing.B) {
	for _, sessions := range []int{1, 1000} {
		b.Run(fmt.Sprint("sessions=", sessions), func(b *testing.B) {
			s := openAt(b, filepath.Join(b.TempDir(), "db"))
			batch, tallies := make([]filter.Record, 1000), Tallies{}
			for i := range batch {
				batch[i] = filter.Record{ID: int64(i + 1), Session: fmt.Sprintf("s_%016x", i%sessions), Time: noon, Host: "api.example.com", Outcome: filter.Allowed}
				tallies[SessionHour{batch[i].Session, HourOf(noon)}]++
			}
			for b.Loop() {
				testnet.Check(b, s.PutRecords(b.Context(), batch, tallies))
				for i := range batch {
					batch[i].ID += int64(len(batch))
				}
			}
		})
	}
}
