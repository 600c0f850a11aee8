package server

import (
	"testing"

	"github.com/sandstile/sandstile/filter"
)

func TestFeedReportsMissedEventsWithoutBlockingPublisher(t *testing.T) {
	feed := NewFeed()
	start := feed.latestID()
	waiting := feed.readAfter(start)
	records := make([]filter.Record, feedCapacity+10)
	for i := range records {
		records[i].ID = int64(i + 1)
	}
	feed.RecordsWritten(records)
	<-waiting.more

	for id, wantMissed := range map[int64]bool{start: true, start + 9: true, start + 10: false, feed.latestID() + 1: true} {
		got := feed.readAfter(id)
		if got.missed != wantMissed || got.previousID != start+10 || len(got.events) != feedCapacity || got.events[0].record.ID != 11 {
			t.Errorf("since the event %d: missed %t, %d events after %d", id-start, got.missed, len(got.events), got.previousID-start)
		}
	}
}
