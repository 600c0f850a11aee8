package api

import (
	"strconv"
	"testing"
)

func TestParseBudget(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "500000": 500_000, "1_000": 1000, "500k": 500_000, " 2M ": 2_000_000, "1.5 m": 1_500_000, "1B": 1e9} {
		if got, err := ParseBudget(text); err != nil || *got != want {
			t.Errorf("%q: got %v, %v, want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "2.000", "1,5M", "1.0001k", "1e6", "2MB", "none", "9999999999B"} {
		if got, err := ParseBudget(text); err == nil {
			t.Errorf("%q: got %d, want an error", text, *got)
		}
	}
}

func FuzzParseBudget(f *testing.F) {
	for _, seed := range []string{"2M", "0.001k", "9007199254740991", "1_0 b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseBudget(text); err == nil {
			if again, err := ParseBudget(strconv.FormatInt(*n, 10)); err != nil || *again != *n || *n < 0 || *n > maxBudget {
				t.Errorf("%q parses as %d, which is out of range or does not round-trip: %v", text, *n, err)
			}
		}
	})
}
