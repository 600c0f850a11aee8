//go:build unix

package patch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func (s sandbox) without(action Action, paths ...string) proposal {
	s.T.Helper()
	return proposal{s.T, testnet.Must(s.try(Request{Action: action, Exclude: paths}))(s.T)}
}

func TestWhatIsRefusedCanBeLeftOut(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	p.Git("submodule", "add", testrepo.New(t, files{"inner": "1"}).Dir, "module")
	p.Git("commit", "-m", "a submodule")
	p.Git("push", "origin", "main")
	s := p.sandbox().write(files{"a": "2", "module/inner": "2", "modules": "new", "ä b/key": realSecret, "out": "-> /etc"})
	equal(t, "what would mend it", s.propose(Push).Excludable(), []string{"module/inner"})
	equal(t, "what would mend the rest", s.without(Push, "module").Excludable(), []string{"out", "ä b/key"})

	for _, action := range []Action{Push, Apply} {
		proposal := s.without(action, "./module/", "/repos/project/ä b/key", p.Dir+"/out")
		equal(t, "what is left out", proposal.Reports()[0].Excluded, []string{"module/inner", "out", "ä b/key"})
		proposal.carry(Consent{})
	}
	equal(t, "what is pushed", p.remote.Git("diff", "--name-only", "main", newBranch), "a\nmodules")
	equal(t, "the status", p.Status(), " M a\n?? modules")
}

func TestWhatIsTooLargeCanBeLeftOut(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	var many strings.Builder
	for i := range maxFiles + 1 {
		many.WriteString(file(fmt.Sprint("cache/", i)))
	}
	header := fmt.Sprintf(`{"name":"project","branch":"refs/heads/main","base":%q,"size":%d}`, p.Head(), many.Len()+len(file("b")))
	changes := strings.NewReader("sandstile changes 1\n" + header + "\n" + many.String() + file("b") + "end\n")
	proposal{t, testnet.Must(prepare(t, p.sandbox().sources, changes, Request{Action: Apply, Exclude: []string{"cache"}}))(t)}.carry(Consent{}, "to 1 file")
}

func TestAnExclusionMustMatchAChange(t *testing.T) {
	t.Parallel()
	s := newProject(t, files{"same": "1"}).sandbox().write(files{"src/new": "1"})
	for _, path := range []string{"same", "sr", "new", "src/*", "../src", "/src", "/repos/other/src", "SRC"} {
		_, err := s.try(Request{Action: Apply, Exclude: []string{"src", path}})
		testnet.WantError(t, err, fmt.Sprintf("no change in %q", path))
	}
	_, err := s.try(Request{Action: Apply, Exclude: []string{""}})
	testnet.WantError(t, err, "is empty")
	s.without(Apply, ".").carry(Consent{}, "are excluded")
	s.without(Push, "src").carry(Consent{}, "nothing to push")
}

func TestEitherNameLeavesARenameOut(t *testing.T) {
	t.Parallel()
	other := strings.Repeat("another line\n", 9)
	s := newProject(t, files{"moved": other, "edited": tenLines, "picture": "\x00\x01", "gone": "unlike the rest\n", "empty": ""}).sandbox()
	s.write(files{"new/moved": other, "new/edited": withLines("5", "x"), "new/picture": "\x00\x01", "new/empty": "", "near-copy": other + "more\n"})
	s.Remove("moved", "edited", "picture", "gone", "empty")
	for path, want := range map[string]string{
		"new": "edited moved new/edited new/empty new/moved new/picture picture", "edited": "edited new/edited", "near-copy": "near-copy", "gone": "gone",
	} {
		equal(t, "what "+path+" leaves out", s.without(Show, path).Reports()[0].Excluded, strings.Fields(want))
	}
}

func TestAnExcludedFileStaysAsItIsAndCanBeAppliedLater(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1", "b": "1"})
	p.Write(files{"mine": "uncommitted"})
	s := p.sandbox().write(files{"a": "2", "b": "2"})
	s.propose(Apply).carry(Consent{})
	s.write(files{"a": "3", "b": "3"}).without(Apply, "b").carry(Consent{})
	equal(t, "the files", p.Read(), files{"a": "3", "b": "2", "mine": "uncommitted"})
	s.write(files{"a": "4", "b": "1"}).without(Apply, "b").carry(Consent{})
	equal(t, "the files", p.Read(), files{"a": "4", "b": "2", "mine": "uncommitted"})
	s.write(files{"b": "4"}).propose(Apply).carry(Consent{})
	equal(t, "the files", p.Read(), s.Read())
}

func TestAnExclusionAmongSeveralRepositories(t *testing.T) {
	t.Parallel()
	p, lib := newProject(t, files{"a": "1"}), newProject(t, files{"a": "1"})
	lib.source.Name = "lib"
	s := p.sandbox(lib).write(files{"a": "2", "key": realSecret, "../lib/a": "2", "../lib/lib/b": "2"})
	equal(t, "what would mend it", s.propose(Apply).Excludable(), []string{"project/key"})
	excluded := func(only, path string) (all []string) {
		for _, r := range testnet.Must(s.try(Request{Action: Show, Repository: only, Exclude: []string{path}}))(t).Reports() {
			all = append(all, fmt.Sprint(r.Name, r.Excluded))
		}
		return all
	}
	equal(t, "a plain path", excluded("", "a"), []string{"project[a]", "lib[a]"})
	equal(t, "a repository's", excluded("", "lib/a"), []string{"project[]", "lib[a]"})
	equal(t, "a whole repository", excluded("", "lib"), []string{"project[]", "lib[a lib/b]"})
	equal(t, "a folder of the only one", excluded("lib", "lib"), []string{"lib[lib/b]"})
}

func TestAnExcludedFileKeepsWhatAMergeBrings(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1", "b": "1"})
	p.elsewhere("feature", files{"a": "feature"})
	p.elsewhere("main", files{"b": "main"})
	s := p.fix("feature").sandbox()
	s.Git("merge", "origin/main")
	s.write(files{"a": "agent", "b": "agent"}).without(Push, "b").carry(Consent{})
	equal(t, "the branch", p.pushed("feature").Read(), files{"a": "agent", "b": "main"})
}
