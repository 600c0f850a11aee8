package logcmd

import (
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestParseSince(t *testing.T) {
	now := time.Date(2026, 12, 25, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2026-12-25 09:30:00", "7d": "2026-12-18 11:00:00", "2026-12-25": "2026-12-24 23:00:00",
		"2026-12-25 09:30": "2026-12-25 08:30:00", "2026-12-25 09:30:05": "2026-12-25 08:30:05", "2026-12-25T09:30:00.5Z": "2026-12-25 09:30:00",
	} {
		if got := assert.Must(parseSince(text, now))(t).UTC().Format(time.DateTime); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	_, err := parseSince("01/02/2026", now)
	assert.ErrorContains(t, err, "like 2026-12-25")
}
