package logcmd

import (
	"slices"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
)

func TestEachStageOfRecordIsPrintedOnce(t *testing.T) {
	pending := func(id int64) api.Record { return api.Record{ID: id, Outcome: filter.Pending, Open: true} }
	open := func(id int64) api.Record { return api.Record{ID: id, Outcome: filter.Allowed, Open: true} }
	finished := func(id int64) api.Record { return api.Record{ID: id} }

	printer := newRecordPrinter(api.RecordFilter{}, nil)
	var printed []int
	for i, r := range []api.Record{open(1), finished(2), pending(1), open(1), open(2), finished(2), finished(1), finished(1), pending(3), open(3)} {
		if printer.advance(r) {
			printed = append(printed, i)
		}
	}
	if want := []int{0, 1, 6, 8, 9}; !slices.Equal(printed, want) {
		t.Errorf("printed the steps %v, want %v", printed, want)
	}
}
