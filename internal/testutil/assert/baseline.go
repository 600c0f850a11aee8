package assert

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// MatchesBaseline checks compatibility against a file in baselines/. Each fact is one line that
// describes something that users rely on, such as a flag or a field.
//
// The test fails if a line of the file is missing from facts. It also fails if a fact is
// missing from the file, unless UPDATE_BASELINES is set, in which case the fact is added.
// Lines are never removed automatically.
func MatchesBaseline(t testing.TB, file string, facts []string) {
	t.Helper()
	content := Must(os.ReadFile(file))(t)
	baseline := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, fact := range baseline {
		if !slices.Contains(facts, fact) {
			t.Errorf("%s lists something that has been removed, which would break its users: %s", file, fact)
		}
	}
	added := slices.DeleteFunc(slices.Clone(facts), func(fact string) bool { return slices.Contains(baseline, fact) })
	if len(added) == 0 {
		return
	}
	if os.Getenv("UPDATE_BASELINES") == "" {
		t.Errorf("%s lacks %q: run the test with UPDATE_BASELINES=1", file, added)
		return
	}
	baseline = append(baseline, added...)
	slices.Sort(baseline)
	NoError(t, os.WriteFile(file, []byte(strings.Join(slices.Compact(baseline), "\n")+"\n"), 0o600))
}
