//go:build unix

package patch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestRetryCollectsAllFindings(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n", "draft": "1\n"})
	p.Git("submodule", "add", testrepo.New(t, files{"inner": "1"}).Dir, "module")
	p.Git("commit", "-m", "not pushed")
	p.Write(files{"new": "uncommitted\n"})
	s := p.sandbox().write(files{"module/inner": "2", "out": "-> /etc", ".envrc": "run\n", "key": testrepo.FakeAWSKey(1)})
	s.Remove("new")
	work := s.collect()
	for _, retry := range []func(*Proposal, func(Request) (*Proposal, error)) *Proposal{(*Proposal).CheckRemainingFiles, (*Proposal).ShowRemainingFiles} {
		for _, action := range []Action{Push, Apply} {
			all := proposal{t, retry(work.propose(action).Proposal, work.prepare)}
			all.wantRefused("module/inner: it changes a submodule", "out: it is a link")
			r := all.Reports()[0]
			equal(t, "the suggested exclusions", all.SuggestedExclusions(), []string{"module/inner", "out"})
			equal(t, "what needs consent", [][]string{findingPaths(r.Sensitive), findingPaths(r.Secrets)}, [][]string{{".envrc"}, {"key"}})
			equal(t, "the user's commits and undone files", []int{len(r.Unpushed), len(r.Undone)}, map[Action][]int{Push: {1, 0}, Apply: {0, 1}}[action])
		}
	}
}

func TestRefusedFileDoesNotHideOtherFiles(t *testing.T) {
	t.Parallel()
	project := newProject(t, files{"both": "old\n"})
	s := project.sandbox().write(files{"both": "theirs\n", "good": "good\n", ".envrc": "run\n"})
	project.Write(files{"both": "mine\n"})
	showRemaining := func(action Action, prepare func(Request) (*Proposal, error)) proposal {
		p := proposal{t, assert.Must(prepare(Request{Action: action}))(t).ShowRemainingFiles(prepare)}
		assert.NoError(t, p.FillDiffs(t.Context()))
		return p
	}
	p := showRemaining(Apply, s.collect().prepare)
	p.wantRefused("both: it conflicts")
	assert.Contains(t, p.readDiff("good")+p.readDiff("both")+fmt.Sprint(p.Reports()[0].Sensitive), "+good", "+theirs", ".envrc")

	s.Write(files{".claude/" + realSecret: "text\n"})
	p = showRemaining(Push, s.collect().prepare)
	p.wantRefused("a file's name holds")
	if all := fmt.Sprint(p.Reports()); p.readDiff("good") == "" || strings.Contains(all, realSecret) {
		t.Errorf("beside a name that holds a credential, got %s", all)
	}

	forged := project.forge(addFile(".git/hooks/x") + addFile("good"))
	for _, action := range []Action{Show, Apply, Push} {
		p := showRemaining(action, forged.prepare)
		p.wantRefused(".git/hooks/x: ")
		if r := p.Reports()[0]; p.readDiff("good") == "" || len(r.Refused) != 1 || r.Excluded != nil {
			t.Errorf("to %s, got %+v", action, r)
		}
	}
}
