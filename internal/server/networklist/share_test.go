package networklist_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/networklist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestRecordsAndBodiesUseOneShareThatSurvivesARestart(t *testing.T) {
	s, _ := openStore(t)
	size := s.RecordSize(newRecord("s_1", false))
	options := networklist.Options{Limits: networklist.Limits{Disk: 100 * size}}
	l := openList(t, s, options)
	for range 60 {
		assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
	}
	assert.NoError(t, l.Close())

	l = openList(t, s, options)
	bodies := l.Share("s_1")
	if bodies.Take(40*size+1) || !bodies.Take(40*size) || l.DiskUse("s_1") != 100*size {
		t.Fatalf("the session uses %d bytes, want bodies to get just what the records leave of %d", l.DiskUse("s_1"), 100*size)
	}
	assert.ErrorContains(t, l.Record(t.Context(), newRecord("s_1", false)), "share of the disk", "limits.disk", "session delete s_1")
	assert.NoError(t, l.Record(t.Context(), newRecord("s_2", false)))
	assert.NoError(t, l.Err())

	bodies.Give(40 * size) // The record that counts the refusal has taken some of this.
	assert.NoError(t, l.Record(t.Context(), newRecord("s_1", false)))
}

func TestOpenRecordCanBeCompletedBeyondTheShare(t *testing.T) {
	s, _ := openStore(t)
	l := openList(t, s, networklist.Options{})
	record := newRecord("s_1", true)
	assert.NoError(t, l.Record(t.Context(), record))
	l.SetLimits(networklist.Limits{Retention: time.Hour, DailyRecords: 9, Disk: 1})
	record.Open = false
	assert.NoError(t, l.Record(t.Context(), record))
	assert.NoError(t, l.Close())
	if got := allRecords(t, l); len(got) != 1 || got[0].Open || l.DiskUse("s_1") != s.RecordSize(record) {
		t.Errorf("got %+v in %d bytes, want one complete record", got, l.DiskUse("s_1"))
	}
}

func TestShareIsAtMostHalfOfTheFreeSpace(t *testing.T) {
	s, _ := openStore(t)
	l := openList(t, s, networklist.Options{Limits: networklist.Limits{Disk: 1 << 62}})
	free := assert.Must(s.FreeSpace(t.Context()))(t) // Other programs change this figure, so the margins are wide.
	if l.Share("s_1").Take(free / 10 * 7) {
		t.Error("a session got most of what is free")
	}
	if !l.Share("s_2").Take(free / 10 * 3) {
		t.Error("a session did not get a third of what is free")
	}
}

func TestRequestsBeyondTheShareAreCountedInOneRecordAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := openStore(t)
		l := openList(t, s, networklist.Options{Limits: networklist.Limits{Disk: 1}})
		counts := []int{5000, 3}
		for _, count := range counts {
			for range count {
				assert.ErrorContains(t, l.Record(t.Context(), newRecord("s_1", false)), "share of the disk")
			}
			time.Sleep(time.Hour)
		}
		got := allRecords(t, l)
		if len(got) != len(counts) {
			t.Fatalf("got %d records, want %d", len(got), len(counts))
		}
		for i, record := range got {
			assert.Contains(t, record.Detail, fmt.Sprintf("of their own: %d,", counts[i]), "limits.disk")
			if record.Outcome != filter.Refused || record.Reason != filter.Limit {
				t.Errorf("got %+v, want a refusal for a limit", record)
			}
		}
	})
}
