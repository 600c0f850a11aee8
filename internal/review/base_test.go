package review

import (
	"testing"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

func TestFindBaseReturnsMergeBase(t *testing.T) {
	c := testrepo.New(t, nil)
	source := repo.Source{Dir: c.Dir}
	want := func(ref string, base Base, changed bool) {
		t.Helper()
		got := assert.Must(FindBase(t.Context(), source, ref))(t)
		if has := assert.Must(got.HasChanges(t.Context(), source))(t); got != base || has != changed {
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
	assert.ErrorContains(t, err, "nothing in common with main")
	for _, ref := range []string{"absent", "--all", "HEAD:b", "^main"} {
		_, err := FindBase(t.Context(), source, ref)
		assert.ErrorContains(t, err, "names no commit")
	}
}

func TestFindBaseOfMergedPullRequest(t *testing.T) {
	c := testrepo.New(t, nil)
	first := c.Commit(testrepo.Files{"a": "1"})
	c.Git("checkout", "-b", "feature")
	head := c.Commit(testrepo.Files{"b": "1"})
	c.Git("checkout", "main")
	source := repo.Source{Dir: c.Dir, Fix: &repo.Fix{Remote: "origin", Into: "main", Head: head}}
	for _, step := range [][]string{{"commit", "--allow-empty", "-m", "before"}, {"merge", "--no-edit", "feature"}, {"commit", "--allow-empty", "-m", "after"}} {
		c.Git(step...)
		c.Git("update-ref", "refs/remotes/origin/main", "main")
		base := assert.Must(FindBase(t.Context(), source, ""))(t)
		if base.Commit != first || !assert.Must(base.HasChanges(t.Context(), source))(t) {
			t.Errorf("after %q the base is %v, want %s", step, base, first)
		}
	}
}
