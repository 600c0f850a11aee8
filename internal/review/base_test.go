package review

import (
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox/repo"
	"github.com/sandstile/sandstile/internal/testnet"
	"github.com/sandstile/sandstile/internal/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

func TestTheChangesStartWhereTheHistoryParts(t *testing.T) {
	c := testrepo.New(t, nil)
	source := repo.Source{Dir: c.Dir}
	want := func(ref string, base Base, changed bool) {
		t.Helper()
		got := testnet.Must(FindBase(t.Context(), source, ref))(t)
		if has := testnet.Must(got.HasChanges(t.Context(), source))(t); got != base || has != changed {
			t.Errorf("for %q got %v with changes: %t, want %v and %t", ref, got, has, base, changed)
		}
	}
	want("", Base{}, false)
	c.Write(testrepo.Files{"a": "1"})
	want("", Base{}, true)
	first := c.Commit(nil)
	want("", Base{first, "main"}, false)

	c.Git("branch", "feature")
	c.Commit(testrepo.Files{"a": "main has gone on"})
	c.Git("checkout", "feature")
	second := c.Commit(testrepo.Files{"b": "1"})
	want("", Base{first, "main"}, true)
	want("HEAD", Base{second, "HEAD"}, false)
	c.Git("checkout", "--orphan", "unrelated")
	c.Commit(nil)
	_, err := FindBase(t.Context(), source, "")
	testnet.WantError(t, err, "nothing in common with main")
	for _, ref := range []string{"absent", "--all", "HEAD:b", "^main"} {
		_, err := FindBase(t.Context(), source, ref)
		testnet.WantError(t, err, "names no commit")
	}
}
