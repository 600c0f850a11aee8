package sqlite

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// BenchmarkBatch puts 1,000 records at a time.
func BenchmarkBatch(b *testing.B) {
	for _, sessions := range []int{1, 1000} {
		b.Run(fmt.Sprint("sessions=", sessions), func(b *testing.B) {
			db := openAt(b, filepath.Join(b.TempDir(), "db"))
			batch, counts := make([]filter.Record, 1000), store.HourlyCounts{}
			for i := range batch {
				batch[i] = filter.Record{ID: int64(i + 1), Session: fmt.Sprintf("s_%016x", i%sessions), Time: noon, Host: "api.example.com", Outcome: filter.Allowed}
				counts[store.SessionHour{SessionID: batch[i].Session, Hour: store.HourOf(noon)}]++
			}
			for b.Loop() {
				assert.NoError(b, db.PutRecords(b.Context(), batch, counts))
				for i := range batch {
					batch[i].ID += int64(len(batch))
				}
			}
		})
	}
}
