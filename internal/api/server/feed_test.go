package server

import (
	"testing"

	"github.com/sandstile/sandstile/filter"
)

func TestAReaderThatFallsBehindIsToldAndSlowsNobody(t *testing.T) {
	feed := NewFeed()
	start := feed.latest()
	waiting := feed.since(start)
	records := make([]filter.Record, feedLength+10)
	for i := range records {
		records[i].ID = int64(i + 1)
	}
	feed.RecordsWritten(records)
	<-waiting.more

	for id, wantMissed := range map[int64]bool{start: true, start + 9: true, start + 10: false, feed.latest() + 1: true} {
		got := feed.since(id)
		if got.missed != wantMissed || got.after != start+10 || len(got.events) != feedLength || got.events[0].record.ID != 11 {
			t.Errorf("since the event %d: missed %t, %d events after %d", id-start, got.missed, len(got.events), got.after-start)
		}
	}
}
