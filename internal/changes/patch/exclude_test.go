//go:build unix

package patch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestExcludeRemovesRefusedFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	p.Git("submodule", "add", testrepo.New(t, files{"inner": "1"}).Dir, "module")
	p.Git("commit", "-m", "a submodule")
	p.Git("push", "origin", "main")
	work := p.sandbox().write(files{"a": "2", "module/inner": "2", "modules": "new", "ä b/key": realSecret, "out": "-> /etc"}).collect()
	equal(t, "the suggested exclusions", work.propose(Push).SuggestedExclusions(), []string{"module/inner"})
	equal(t, "the suggested exclusions in the second round", work.proposeExcluding(Push, "module").SuggestedExclusions(), []string{"out", "ä b/key"})

	for _, action := range []Action{Push, Apply} {
		proposal := work.proposeExcluding(action, "./module/", "/repos/project/ä b/key", p.Dir+"/out")
		equal(t, "what is left out", proposal.Reports()[0].Excluded, []string{"module/inner", "out", "ä b/key"})
		proposal.mustExecute(Consent{})
	}
	equal(t, "what is pushed", p.remote.Git("diff", "--name-only", "main", newBranch), "a\nmodules")
	equal(t, "the status", p.Status(), " M a\n?? modules")
}

func TestExcludeShrinksOversizedPatch(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1"})
	var many strings.Builder
	for i := range maxPatchFiles + 1 {
		many.WriteString(addFile(fmt.Sprint("cache/", i)))
	}
	p.forge(many.String()+addFile("b")).proposeExcluding(Apply, "cache").mustExecute(Consent{}, "to 1 file")
}

func TestExcludeMustMatchChange(t *testing.T) {
	t.Parallel()
	work := newProject(t, files{"same": "1"}).sandbox().write(files{"src/new": "1"}).collect()
	for _, path := range []string{"same", "sr", "new", "src/*", "../src", "/src", "/repos/other/src", "SRC"} {
		_, err := work.prepare(Request{Action: Apply, Exclude: []string{"src", path}})
		assert.ErrorContains(t, err, fmt.Sprintf("no change in %q", path))
	}
	_, err := work.prepare(Request{Action: Apply, Exclude: []string{""}})
	assert.ErrorContains(t, err, "is empty")
	work.proposeExcluding(Apply, ".").mustExecute(Consent{}, "are excluded")
	work.proposeExcluding(Push, "src").mustExecute(Consent{}, "nothing to push")
}

func TestExcludeRemovesBothSidesOfRename(t *testing.T) {
	t.Parallel()
	other := strings.Repeat("another line\n", 9)
	s := newProject(t, files{"moved": other, "edited": tenLines, "picture": "\x00\x01", "gone": "unlike the rest\n", "empty": ""}).sandbox()
	s.write(files{"new/moved": other, "new/edited": withLines("5", "x"), "new/picture": "\x00\x01", "new/empty": "", "near-copy": other + "more\n"})
	s.Remove("moved", "edited", "picture", "gone", "empty")
	work := s.collect()
	for path, want := range map[string]string{
		"new": "edited moved new/edited new/empty new/moved new/picture picture", "edited": "edited new/edited", "near-copy": "near-copy", "gone": "gone",
	} {
		equal(t, "what "+path+" leaves out", work.proposeExcluding(Show, path).Reports()[0].Excluded, strings.Fields(want))
	}
}

func TestExcludedFileCanBeAppliedLater(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1", "b": "1"})
	p.Write(files{"mine": "uncommitted"})
	s := p.sandbox().write(files{"a": "2", "b": "2"})
	s.propose(Apply).mustExecute(Consent{})
	s.write(files{"a": "3", "b": "3"}).collect().proposeExcluding(Apply, "b").mustExecute(Consent{})
	equal(t, "the files", p.Read(), files{"a": "3", "b": "2", "mine": "uncommitted"})
	s.write(files{"a": "4", "b": "1"}).collect().proposeExcluding(Apply, "b").mustExecute(Consent{})
	equal(t, "the files", p.Read(), files{"a": "4", "b": "2", "mine": "uncommitted"})
	s.write(files{"b": "4"}).propose(Apply).mustExecute(Consent{})
	equal(t, "the files", p.Read(), s.Read())
}

func TestExcludeResolvesRepositoryPrefixes(t *testing.T) {
	t.Parallel()
	p, lib := newProject(t, files{"a": "1"}), newProject(t, files{"a": "1"})
	lib.source.Name = "lib"
	work := p.sandbox(lib).write(files{"a": "2", "key": realSecret, "../lib/a": "2", "../lib/lib/b": "2"}).collect()
	equal(t, "the suggested exclusions", work.propose(Apply).SuggestedExclusions(), []string{"project/key"})
	excluded := func(only, path string) (all []string) {
		for _, r := range assert.Must(work.prepare(Request{Action: Show, Repository: only, Exclude: []string{path}}))(t).Reports() {
			all = append(all, fmt.Sprint(r.Name, r.Excluded))
		}
		return all
	}
	equal(t, "a path in every repository", excluded("", "a"), []string{"project[a]", "lib[a]"})
	equal(t, "a path in one repository", excluded("", "lib/a"), []string{"project[]", "lib[a]"})
	equal(t, "a whole repository", excluded("", "lib"), []string{"project[]", "lib[a lib/b]"})
	equal(t, "a folder of the only one", excluded("lib", "lib"), []string{"lib[lib/b]"})
}

func TestExcludedFileKeepsMergedContent(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "1", "b": "1"})
	p.commitOnRemote("feature", files{"a": "feature"})
	p.commitOnRemote("main", files{"b": "main"})
	s := p.withFix("feature").sandbox()
	s.Git("merge", "origin/main")
	s.write(files{"a": "agent", "b": "agent"}).collect().proposeExcluding(Push, "b").mustExecute(Consent{})
	equal(t, "the branch", p.cloneRemote("feature").Read(), files{"a": "agent", "b": "main"})
}
