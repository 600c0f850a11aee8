package store

import (
	"net/netip"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testnet"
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
