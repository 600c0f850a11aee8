//go:build unix

package patch

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestAHostilePatchIsRefusedByItsFilesName(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "one\n", "Docs/x": "x", "out": "-> /etc", "in": "-> Docs", "far": "-> deep/er/../../a", ".gitignore": "ignored\n"})
	p.Git("update-index", "--add", "--cacheinfo", "160000,"+p.Head()+",module")
	p.Git("commit", "-m", "a submodule")
	p.Write(files{"ignored": "-> /etc"})
	before := p.Read()

	const (
		outside   = "it is outside the repository"
		inGit     = ": it is inside .git"
		leadsOut  = ": it is a link that may lead outside"
		malformed = ": its patch is not in the form"
	)
	change := "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n"
	bomb := binary.AppendUvarint([]byte{4}, 1<<33)
	var many strings.Builder
	for i := range maxPatchFiles + 1 {
		fmt.Fprintf(&many, "diff --git a/%d b/%[1]d\nnew file mode 100644\n", i)
	}
	// Each key is a part of the expected refusal, and each value is a patch.
	cases := map[string]string{
		"../up: " + outside:                                addFile("../up"),
		"Docs/../../up: " + outside:                        addFile("Docs/../../up"),
		`..\up: ` + outside:                                addFile(`..\up`),
		".. /up: " + outside:                               addFile(".. /up"),
		"/etc/passwd: " + outside:                          addFile("/etc/passwd"),
		"C:/up: " + outside:                                addFile("C:/up"),
		"two//slashes: no file can":                        addFile("two//slashes"),
		"out/passwd: " + pathcheck.ThroughSymlink:          addFile("out/passwd"),
		"in/y: " + pathcheck.ThroughSymlink:                addFile("in/y"),
		"OUT/passwd: " + pathcheck.ThroughSymlink:          addFile("OUT/passwd"),
		"new/y: " + pathcheck.ThroughSymlink:               addSymlink("new", "Docs") + addFile("new/y"),
		"docs: it is a link with a folder's name":          addSymlink("docs", "a"),
		"root" + leadsOut:                                  addSymlink("root", "/"),
		"Docs/up" + leadsOut:                               addSymlink("Docs/up", "../.."),
		"hooks" + leadsOut:                                 addSymlink("hooks", ".GIT/hooks"),
		"drive" + leadsOut:                                 addSymlink("drive", "c:/"),
		"back" + leadsOut:                                  addSymlink("back", `..\up`),
		"by-way" + leadsOut:                                addSymlink("by-way", "out/passwd"),
		"by-ignored" + leadsOut:                            addSymlink("by-ignored", "ignored/passwd"),
		"second" + leadsOut:                                addSymlink("Docs/top", "..") + addSymlink("second", "Docs/top/.."),
		"far" + leadsOut:                                   addSymlink("deep/er", ".."),
		"loop" + leadsOut:                                  addSymlink("loop", "loop"),
		"other: " + pathcheck.ChangesSubmodule:             addPatch("other", "160000", "Subproject commit "+p.Head()),
		"module/file: " + pathcheck.ChangesSubmodule:       addFile("module/file"),
		".gitmodules: " + pathcheck.ChangesSubmodule:       addFile(".gitmodules"),
		"GITMOD~1: " + pathcheck.ChangesSubmodule:          addFile("GITMOD~1"),
		"key: it holds the credential search":              addPatch("key", "100644", "x"+realSecret),
		"the name of [redacted] holds what looks like":     addFile("ghp_" + strings.Repeat("madeup", 6)),
		"env: it holds a stand-in":                         addPatch("env", "100644", "KEY="+string(inject.NewStandIn())),
		"target: it holds the credential search":           addSymlink("target", realSecret),
		"long: it holds the credential search":             addPatch("long", "100644", strings.Repeat("-", secrets.MaxCredentialText-20)+realSecret),
		"a file's name holds the credential search":        addFile(realSecret),
		"large: the changes are larger than 100 MiB":       addFile("small") + addPatch("large", "100644", strings.Repeat("x", maxPatchBytes)),
		"zeros: the changes are larger than 100 MiB":       "diff --git a/zeros b/zeros\nnew file mode 100644\n" + binaryBlock("literal", 1<<30, nil),
		"a: the changes are larger than 100 MiB":           "diff --git a/a b/a\n" + binaryBlock("delta", len(bomb), bomb),
		"20000: the changes have more than 20000 files":    many.String(),
		"copy" + malformed:                                 "diff --git a/copy b/copy\n" + change,
		"a" + malformed:                                    strings.Repeat("diff --git a/a b/a\n"+change, 3),
		"[its patch is not in the form":                    addFile("first") + change,
		"[its patch is not in the form that":               "diff --git a/b b/b\ncopy from a\ncopy to b\n",
		"the patch does not fit the tree that the sandbox": "diff --git a/a b/a\n" + strings.Replace(change, "one", "other", 1),
	}
	for _, name := range []string{".git/config", ".GIT/hooks/x", "sub/.git/config", ".git", ".git./x", ".git /x", "GIT~1/x", ".git::$INDEX_ALLOCATION/x", `sub\.git\x`, ".g\u200cit/x", ".g\u0131t/x"} {
		cases[name+inGit] = addFile(name)
	}
	for i, refusal := range slices.Sorted(maps.Keys(cases)) {
		t.Run(refusal, func(t *testing.T) {
			p := *p
			p.T = t
			work := p.forge(cases[refusal])
			for _, action := range []Action{Apply, Push} {
				if len(cases[refusal]) > 1<<20 && (i%2 == 0) == (action == Apply) {
					continue // A large patch is slow, and is refused before the action matters, so one action is enough.
				}
				proposal := work.propose(action)
				proposal.wantRefused(refusal)
				assert.NoError(t, proposal.FillDiffs(t.Context()))
				if strings.Contains(fmt.Sprint(proposal.Reports()), realSecret) {
					t.Errorf("the report has the credential: %+v", proposal.Reports())
				}
			}
		})
	}
	equal(t, "the work tree", p.Read(), before)
	equal(t, "the remote's branches", p.remote.Git("branch"), "* main")
}

func TestWhatRunsByItselfNeedsItsOwnConsent(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"CLAUDE.md": "-> docs/agents.txt", ".vscode": "-> editor", "editor/tasks.json": "-> ../tasks", "scripts/check": "#!", ".husky/gone": "x"})
	p.Git("config", "core.hooksPath", "my-hooks")
	p.Commit(files{"my-hooks/pre-push": "-> ../scripts/check", ".gitignore": "GEMINI.md\npost-merge\n"})
	p.Write(files{"GEMINI.md": "-> docs/mine.txt", "my-hooks/post-merge": "-> ../scripts/absent"})
	sensitive := files{}
	for name := range strings.FieldsSeq(`.github/workflows/ci.yml .GitHub/Actions/x/run.js .gitlab-ci.yml Jenkinsfile .husky/pre-commit .pre-commit-config.yaml .gitattributes sub/.gitattributes
		sub/.vscode/tasks.json .envrc .claude/settings.json sub/AGENTS.md .mcp.json .codex/config.toml CLAUDE~1/settings.json .claude./x
		docs/agents.txt editor/launch.json tasks my-hooks/pre-commit scripts/check bare/HEAD bare/config bare/objects/x
		docs/mine.txt scripts/absent x/workflows/ci.yml`) {
		sensitive[name] = "# new\n"
	}
	sensitive[".gitea"] = "-> x"
	s := p.sandbox().write(sensitive).write(files{".github/ISSUE_TEMPLATE.md": "x", "docs/claude.md.txt": "x", "scripts/other": "x", "src/hooks/use.js": "x", "link": "-> docs"})
	s.Remove(".husky/gone")
	sensitive[".husky/gone"] = ""

	work := s.collect()
	for _, action := range []Action{Push, Apply} {
		proposal := work.propose(action)
		equal(t, "the sensitive files", findingPaths(proposal.Reports()[0].Sensitive), slices.Sorted(maps.Keys(sensitive)))
		_, err := proposal.execute(Consent{Unpushed: true})
		assert.ErrorContains(t, err, ErrSensitive.Error())
		equal(t, "the status", p.Status(), "")
		proposal.mustExecute(FullConsent())
	}
}

func TestNoHookOrFilterRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "one\n", ".gitattributes": "* filter=trap diff=trap merge=trap\n"})
	s := p.sandbox().write(files{"a": "two\n", "sub/.gitattributes": "* filter=trap diff=trap merge=trap\n", "sub/b": "new\n"})
	traps := testrepo.NewFolder(t)
	trap := "#!/bin/sh\necho $0 >>" + traps.Dir + "/ran; exit 1\n"
	for name := range strings.FieldsSeq("trap pre-push pre-commit post-checkout post-index-change reference-transaction pre-auto-gc") {
		traps.Write(files{name: trap})
	}
	s.Git("config", "core.fsmonitor", traps.Dir+"/trap")
	p.Git("config", "core.hooksPath", traps.Dir)
	for key := range strings.FieldsSeq("core.fsmonitor filter.trap.clean filter.trap.smudge diff.trap.textconv diff.external merge.trap.driver") {
		p.Git("config", key, traps.Dir+"/trap")
	}
	s.propose(Push).wantRefused("a: git stores it through the filter trap", "sub/b: git stores")
	proposal := s.propose(Apply)
	assert.NoError(t, proposal.FillDiffs(t.Context()))
	proposal.mustExecute(FullConsent())
	equal(t, "the files", p.Read(), s.Read())
	p.Write(files{".gitattributes": "* diff=trap merge=trap\n", "sub/.gitattributes": ""})
	s.propose(Push).mustExecute(FullConsent())
	equal(t, "what has run", traps.Read()["ran"], "")
}
