package duration_test

import (
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestParseAndString(t *testing.T) {
	for _, c := range []struct {
		text    string
		want    time.Duration
		printed string
	}{
		{"0s", 0, "0s"},
		{"0", 0, "0s"},
		{"250ms", 250 * time.Millisecond, "250ms"},
		{"90s", 90 * time.Second, "1m30s"},
		{"600s", 10 * time.Minute, "10m"},
		{"60m", time.Hour, "1h"},
		{"30d", 720 * time.Hour, "30d"},
		{"1d12h", 36 * time.Hour, "36h"},
		{"0.5d", 12 * time.Hour, "12h"},
	} {
		if got := assert.Must(duration.Parse(c.text))(t); time.Duration(got) != c.want || got.String() != c.printed {
			t.Errorf("Parse(%q) = %s, want %s", c.text, got, c.printed)
		}
	}
	for _, text := range []string{"", "30", "d", "-1s", "-1d", "1d-1h", "1h1d", "1dd", "30 days", "1w", "999999d"} {
		_, err := duration.Parse(text)
		assert.ErrorContains(t, err, "is no duration")
	}
}

func TestParseAgeRejectsBareMinutesAndSuggestsAlternatives(t *testing.T) {
	for text, suggestions := range map[string]map[string]time.Duration{
		"6m":   {"6m0s": 6 * time.Minute, "180d": 180 * duration.Day},
		"6M":   {"6m0s": 6 * time.Minute, "180d": 180 * duration.Day},
		"1.5m": {"1.5m0s": 90 * time.Second, "45d": 45 * duration.Day},
		"999m": {"999m0s": 999 * time.Minute, "29970d": 29970 * duration.Day},
	} {
		_, err := duration.ParseAge(text)
		for spelling, want := range suggestions {
			assert.ErrorContains(t, err, "ambiguous", " "+spelling+" ")
			if got := assert.Must(duration.ParseAge(spelling))(t); time.Duration(got) != want {
				t.Errorf("%s is %s, want %s", spelling, got, want)
			}
		}
	}
	for _, text := range []string{"1h30m", "6ms", "7d6m", "1440m"} {
		assert.Must(duration.ParseAge(text))(t)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"30s", "1.5d", "7d1h30m0.001s", "106752d", "-1s", "1d-1h", "0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := duration.Parse(text)
		if again, errAgain := duration.Parse(d.String()); err == nil && (d < 0 || errAgain != nil || again != d) {
			t.Errorf("%q parses as %v, whose text parses as %v, %v", text, d, again, errAgain)
		}
	})
}
