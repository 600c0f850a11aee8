//go:build unix

package patch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// adding returns the patch for a new file of one line.
func adding(name, mode, content string) string {
	a, b := strconv.QuoteToASCII("a/"+name), strconv.QuoteToASCII("b/"+name)
	for _, r := range name {
		if r > 127 { // git writes bytes in octal
			var octal strings.Builder
			for _, c := range []byte(string(r)) {
				fmt.Fprintf(&octal, `\%03o`, c)
			}
			a, b = strings.ReplaceAll(a, fmt.Sprintf(`\u%04x`, r), octal.String()), strings.ReplaceAll(b, fmt.Sprintf(`\u%04x`, r), octal.String())
		}
	}
	return fmt.Sprintf("diff --git %s %s\nnew file mode %s\n--- /dev/null\n+++ %[2]s\n@@ -0,0 +1 @@\n+%[4]s\n\\ No newline at end of file\n", a, b, mode, content)
}

func file(name string) string         { return adding(name, "100644", "text") }
func link(name, target string) string { return adding(name, "120000", target) }

// packed returns a block of a binary patch.
func packed(kind string, size int, content []byte) string {
	var compressed bytes.Buffer
	w := zlib.NewWriter(&compressed)
	_, _ = w.Write(content)
	_ = w.Close()
	block := fmt.Appendf(nil, "GIT binary patch\n%s %d\n", kind, size)
	for line := range slices.Chunk(compressed.Bytes(), len(lineLengths)) {
		block = append(block, lineLengths[len(line)-1])
		for word := range slices.Chunk(line, 4) {
			n := binary.BigEndian.Uint32(append(word, 0, 0, 0))
			block = append(block, base85[n/85/85/85/85], base85[n/85/85/85%85], base85[n/85/85%85], base85[n/85%85], base85[n%85])
		}
		block = append(block, '\n')
	}
	return string(block) + "\n"
}

func TestAHostilePatchIsRefusedByItsFilesName(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "one\n", "Docs/x": "x", "out": "-> /etc", "in": "-> Docs", "far": "-> deep/er/../../a", ".gitignore": "ignored\n"})
	p.Git("update-index", "--add", "--cacheinfo", "160000,"+p.Head()+",module")
	p.Git("commit", "-m", "a submodule")
	p.Write(files{"ignored": "-> /etc"})
	before := p.Read()

	const inGit, leadsOut, malformed = ": it is inside .git", ": it is a link that may lead outside", ": its patch is not in the form"
	change := "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n"
	bomb := binary.AppendUvarint([]byte{4}, 1<<33)
	var many strings.Builder
	for i := range maxFiles + 1 {
		fmt.Fprintf(&many, "diff --git a/%d b/%[1]d\nnew file mode 100644\n", i)
	}
	cases := map[string]string{
		"../up: " + outside:                                file("../up"),
		"Docs/../../up: " + outside:                        file("Docs/../../up"),
		`..\up: ` + outside:                                file(`..\up`),
		".. /up: " + outside:                               file(".. /up"),
		"/etc/passwd: " + outside:                          file("/etc/passwd"),
		"C:/up: " + outside:                                file("C:/up"),
		"two//slashes: no file can":                        file("two//slashes"),
		"out/passwd: " + throughLink:                       file("out/passwd"),
		"in/y: " + throughLink:                             file("in/y"),
		"OUT/passwd: " + throughLink:                       file("OUT/passwd"),
		"new/y: " + throughLink:                            link("new", "Docs") + file("new/y"),
		"docs: it is a link with a folder's name":          link("docs", "a"),
		"root" + leadsOut:                                  link("root", "/"),
		"Docs/up" + leadsOut:                               link("Docs/up", "../.."),
		"hooks" + leadsOut:                                 link("hooks", ".GIT/hooks"),
		"drive" + leadsOut:                                 link("drive", "c:/"),
		"back" + leadsOut:                                  link("back", `..\up`),
		"by-way" + leadsOut:                                link("by-way", "out/passwd"),
		"by-ignored" + leadsOut:                            link("by-ignored", "ignored/passwd"),
		"second" + leadsOut:                                link("Docs/top", "..") + link("second", "Docs/top/.."),
		"far" + leadsOut:                                   link("deep/er", ".."),
		"loop" + leadsOut:                                  link("loop", "loop"),
		"other: " + changesSubmodule:                       adding("other", "160000", "Subproject commit "+p.Head()),
		"module/file: " + changesSubmodule:                 file("module/file"),
		".gitmodules: " + changesSubmodule:                 file(".gitmodules"),
		"GITMOD~1: " + changesSubmodule:                    file("GITMOD~1"),
		"key: it holds the credential search":              adding("key", "100644", "x"+realSecret),
		"the name of [redacted] holds what looks like":     file("ghp_" + strings.Repeat("madeup", 6)),
		"env: it holds a stand-in":                         adding("env", "100644", "KEY="+string(inject.NewStandIn())),
		"target: it holds the credential search":           link("target", realSecret),
		"long: it holds the credential search":             adding("long", "100644", strings.Repeat("-", maxSearch-20)+realSecret),
		"a file's name holds the credential search":        file(realSecret),
		"large: the changes are larger than 100 MiB":       file("small") + adding("large", "100644", strings.Repeat("x", maxBytes)),
		"zeros: the changes are larger than 100 MiB":       "diff --git a/zeros b/zeros\nnew file mode 100644\n" + packed("literal", 1<<30, nil),
		"a: the changes are larger than 100 MiB":           "diff --git a/a b/a\n" + packed("delta", len(bomb), bomb),
		"20000: the changes have more than 20000 files":    many.String(),
		"copy" + malformed:                                 "diff --git a/copy b/copy\n" + change,
		"a" + malformed:                                    strings.Repeat("diff --git a/a b/a\n"+change, 3),
		"[its patch is not in the form":                    file("first") + change,
		"[its patch is not in the form that":               "diff --git a/b b/b\ncopy from a\ncopy to b\n",
		"the patch does not fit the tree that the sandbox": "diff --git a/a b/a\n" + strings.Replace(change, "one", "other", 1),
	}
	for _, name := range []string{".git/config", ".GIT/hooks/x", "sub/.git/config", ".git", ".git./x", ".git /x", "GIT~1/x", ".git::$INDEX_ALLOCATION/x", `sub\.git\x`, ".g\u200cit/x", ".g\u0131t/x"} {
		cases[name+inGit] = file(name)
	}
	for i, refusal := range slices.Sorted(maps.Keys(cases)) {
		t.Run(refusal, func(t *testing.T) {
			p := *p
			p.T = t
			for _, action := range []Action{Apply, Push} {
				if len(cases[refusal]) > 1<<20 && (i%2 == 0) == (action == Apply) {
					continue // once is enough for what is slow, and refused before the action matters
				}
				proposal := p.forge(action, cases[refusal])
				proposal.wantRefused(refusal)
				if testnet.Check(t, proposal.FillDiffs(t.Context())); strings.Contains(fmt.Sprint(proposal.Reports()), realSecret) {
					t.Errorf("the report has the credential: %+v", proposal.Reports())
				}
			}
		})
	}
	equal(t, "the work tree", p.Read(), before)
	equal(t, "the remote's branches", p.remote.Git("branch"), "* main")
}

func TestACredentialIsFoundInBinaryContentButNotInWhatWasThere(t *testing.T) {
	t.Parallel()
	dummy := "key = sk-ant-" + strings.Repeat("madeup", 6) + "\n"
	s := newProject(t, files{"test": dummy}).sandbox()
	s.write(files{"test": dummy + "more\n", "copy": dummy}).propose(Push).carry(Consent{})
	s.write(files{"picture": "\x00\x01" + realSecret + "\x02"}).propose(Apply).wantRefused("picture: it holds the credential search")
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

	for _, action := range []Action{Push, Apply} {
		proposal := s.propose(action)
		equal(t, "what is pointed out", pathsOf(proposal.Reports()[0].Sensitive), slices.Sorted(maps.Keys(sensitive)))
		_, err := proposal.try(Consent{Unpushed: true})
		testnet.WantError(t, err, ErrSensitive.Error())
		equal(t, "the status", p.Status(), "")
		proposal.carry(acceptingAll)
	}
}

func TestNoHookOrFilterRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "one\n", ".gitattributes": "* filter=trap diff=trap merge=trap\n"})
	s := p.sandbox().write(files{"a": "two\n", "sub/.gitattributes": "* filter=trap diff=trap merge=trap\n", "sub/b": "new\n"})
	traps := testrepo.Folder(t)
	trap := "#!/bin/sh\necho $0 >>" + traps.Dir + "/sprung; exit 1\n"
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
	testnet.Check(t, proposal.FillDiffs(t.Context()))
	proposal.carry(acceptingAll)
	equal(t, "the files", p.Read(), s.Read())
	p.Write(files{".gitattributes": "* diff=trap merge=trap\n", "sub/.gitattributes": ""})
	s.propose(Push).carry(acceptingAll)
	equal(t, "what has run", traps.Read()["sprung"], "")
}

func TestAReportHasEachFilesDiff(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("line\n", 20)
	s := newProject(t, files{"moved": text, "linked": "file\n", "gone": "old\n", "run": "x\n"}).sandbox()
	s.write(files{"ä": text, "linked": "-> run", "picture": "\x00", "long": strings.Repeat("diff --git a/x b/x\n", 20_000), "run": "#!\n"}).Remove("moved", "gone")
	proposal := s.propose(Show)
	testnet.Check(t, proposal.FillDiffs(t.Context()))
	got := proposal.Reports()[0].Files
	if len(got[2].Diff) < maxFileDiff-100 || len(got[2].Diff) > maxFileDiff {
		t.Errorf("the long diff has %d bytes", len(got[2].Diff))
	}
	got[2].Diff = ""
	equal(t, "the files", got, []File{
		{Path: "gone", Status: "deleted", Removed: 1, Diff: "@@ -1 +0,0 @@\n-old\n"},
		{Path: "linked", Status: "changed", Added: 1, Removed: 1, Diff: "@@ -1 +0,0 @@\n-file\nnew file mode 120000\n@@ -0,0 +1 @@\n+run\n\\ No newline at end of file\n"},
		{Path: "long", Status: "added", Added: 20_000, Cut: true},
		{Path: "picture", Status: "added", Binary: true},
		{Path: "run", Status: "changed", Added: 1, Removed: 1, Diff: "old mode 100644\nnew mode 100755\n@@ -1 +1 @@\n-x\n+#!\n"},
		{Path: "ä", Was: "moved", Status: "renamed"},
	})
	_, err := proposal.try(acceptingAll)
	testnet.WantError(t, err, "only to be shown")
}

func FuzzScan(f *testing.F) {
	f.Add(file("a") + link("ä", "a"))
	f.Add("diff --git a/a b/a\nindex 1..2 100644\n" + packed("delta", 2, []byte{1, 2}))
	f.Add("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n x\n-y\n+z\n")
	f.Fuzz(func(t *testing.T, patch string) {
		patched, err := scan(strings.NewReader(patch), limit{1 << 10, 3})
		if headers := strings.Count("\n"+patch, "\ndiff --git "); err == nil && (len(patched) != headers || len(patch) > 1<<10) {
			t.Errorf("it took %d bytes with %d headers as %v", len(patch), headers, patched)
		}
	})
}
