//go:build unix

package patch

import (
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestOneTryHasAllFindings(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1\n", "draft": "1\n"})
	p.Git("submodule", "add", testrepo.New(t, files{"inner": "1"}).Dir, "module")
	p.Git("commit", "-m", "not pushed")
	p.Write(files{"new": "uncommitted\n"})
	s := p.sandbox().write(files{"module/inner": "2", "out": "-> /etc", ".envrc": "run\n", "key": testnet.MadeUpAWSKey(1)})
	s.Remove("new")
	for _, others := range []func(*Proposal, func(Request) (*Proposal, error)) *Proposal{(*Proposal).CheckingOtherFiles, (*Proposal).ShowingOtherFiles} {
		for _, action := range []Action{Push, Apply} {
			all := proposal{t, others(s.propose(action).Proposal, s.try)}
			all.wantRefused("module/inner: it changes a submodule", "out: it is a link")
			r := all.Reports()[0]
			equal(t, "what would mend it", all.Excludable(), []string{"module/inner", "out"})
			equal(t, "what needs consent", [][]string{pathsOf(r.Sensitive), pathsOf(r.Secrets)}, [][]string{{".envrc"}, {"key"}})
			equal(t, "the user's commits and undone files", []int{len(r.Unpushed), len(r.Undone)}, map[Action][]int{Push: {1, 0}, Apply: {0, 1}}[action])
		}
	}
}
