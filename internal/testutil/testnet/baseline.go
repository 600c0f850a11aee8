package testnet

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// WantBaseline compares what users can rely on, one fact a line, with a file. No fact may go.
// A new one must be added, which UPDATE_BASELINES=1 does.
func WantBaseline(t testing.TB, file string, facts []string) {
	t.Helper()
	kept := strings.FieldsFunc(string(Must(os.ReadFile(file))(t)), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, fact := range kept {
		if !slices.Contains(facts, fact) {
			t.Errorf("%s has what is gone now, which would break its users: %s", file, fact)
		}
	}
	added := slices.DeleteFunc(slices.Clone(facts), func(fact string) bool { return slices.Contains(kept, fact) })
	switch {
	case len(added) == 0:
	case os.Getenv("UPDATE_BASELINES") == "":
		t.Errorf("%s lacks %q: run the test with UPDATE_BASELINES=1", file, added)
	default:
		all := slices.Compact(slices.Sorted(slices.Values(append(kept, added...))))
		Check(t, os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o600))
	}
}
