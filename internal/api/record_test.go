package api

import (
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
)

// hiddenRecordFields names the fields of filter.Record that the API leaves out on purpose,
// each with the reason.
var hiddenRecordFields = map[string]string{
	"Read": "it only serves to suggest READ rules",
}

func TestNewRecordShowsEveryFilterField(t *testing.T) {
	empty := NewRecord(filter.Record{})
	for field := range reflect.TypeFor[filter.Record]().Fields() {
		if !field.IsExported() {
			continue
		}
		var record filter.Record
		setNonZero(t, reflect.ValueOf(&record).Elem().FieldByIndex(field.Index))
		shown := !reflect.DeepEqual(NewRecord(record), empty)

		switch reason, hidden := hiddenRecordFields[field.Name]; {
		case !shown && !hidden:
			t.Errorf("the API does not show filter.Record.%s: add it to Record and NewRecord in internal/api/record.go, "+
				"or add it to hiddenRecordFields with the reason for leaving it out", field.Name)
		case shown && hidden:
			t.Errorf("the API shows filter.Record.%s, which hiddenRecordFields leaves out because %s", field.Name, reason)
		}
	}
}

// setNonZero sets a field to an arbitrary value other than its zero value.
func setNonZero(t *testing.T, field reflect.Value) {
	t.Helper()
	for _, sample := range []any{
		"text", true, uint16(1), time.Second, time.Unix(1, 0), netip.MustParseAddrPort("192.0.2.1:443"), inject.Usage{Input: 1}, 1,
	} {
		value := reflect.ValueOf(sample)
		if value.Kind() == field.Kind() && value.CanConvert(field.Type()) {
			field.Set(value.Convert(field.Type()))
			return
		}
	}
	t.Fatalf("setNonZero has no sample of the type %s: add one", field.Type())
}
