//go:build unix

package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// findFile returns a changed file in the first repository, and its index.
func (p proposal) findFile(path string) (diffview.File, int) {
	p.t.Helper()
	listed := p.Reports()[0].Files
	i := slices.IndexFunc(listed, func(f diffview.File) bool { return f.Path == path })
	if i < 0 {
		p.t.Fatalf("%s is not among %+v", path, listed)
	}
	return listed[i], i
}

// readDiff returns a file's diff in the way that the web page gets it, page by page if it is long.
func (p proposal) readDiff(path string) string {
	p.t.Helper()
	f, i := p.findFile(path)
	if !f.Truncated {
		return f.Diff
	}
	var whole strings.Builder
	for offset := int64(0); ; {
		page := assert.Must(p.ReadDiff(p.t.Context(), "project", i, offset))(p.t)
		if !utf8.ValidString(page.Diff) || len(page.Diff) > diffview.MaxFileDiff {
			p.t.Errorf("the page of %s at %d has %d bytes, or is not UTF-8", path, offset, len(page.Diff))
		}
		whole.WriteString(page.Diff)
		if page.Next == 0 {
			return whole.String()
		}
		offset = page.Next
	}
}

func TestFilesNeedingConsentCanBeReadInFull(t *testing.T) {
	t.Parallel()
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
		return assert.Must(unicode.UTF16(order, bom).NewEncoder().String(text))(t)
	}
	long, wide := strings.Repeat("a line of the hook\n", 40_000)+"the last line\n", "#"+strings.Repeat("€", 300_000)+"; run wide\n"
	cases := map[string]struct{ content, shown string }{
		"z/.husky/small":    {"run small\n", "+run small\n"},
		"z/.husky/long":     {long, "+" + strings.ReplaceAll(strings.TrimSuffix(long, "\n"), "\n", "\n+")},
		"z/.husky/wide":     {wide, "+" + wide},
		"z/.husky/nul":      {"#\x00\nrun nul\n", "+run nul\n"},
		"z/.husky/latin":    {"run caf\xe9\n", `+run caf\xe9`},
		"z/.husky/little":   {utf16(unicode.LittleEndian, unicode.UseBOM, "run little 日本\n"), "+run little 日本\n"},
		"z/.husky/big":      {utf16(unicode.BigEndian, unicode.IgnoreBOM, "run big\n"), "+run big\n"},
		"z/.husky/disguise": {"\xff\xfe\nrun disguised\n\x00", "+run disguised\n"},
		"z/.husky/moved":    {"run moved\n", "+run moved\n"},
	}
	s := newProject(t, files{"example.txt": "run moved\n"}).sandbox()
	s.Remove("example.txt")
	for i := range 20 {
		s.Write(files{fmt.Sprint("large", i): strings.Repeat(fmt.Sprintln("filler", i, strings.Repeat("x", 100)), 2200)})
	}
	for name, c := range cases {
		s.Write(files{name: c.content})
	}
	p := s.propose(Push)
	var all, consented strings.Builder
	assert.NoError(t, errors.Join(p.FillDiffs(t.Context()), p.WriteDiff(t.Context(), &all), p.WriteNeedingConsent(t.Context(), &consented)))
	for name, c := range cases {
		for where, diff := range map[string]string{"on the page": p.readDiff(name), "in the whole diff": all.String(), "among what needs consent": consented.String()} {
			if !strings.Contains(diff, c.shown) {
				t.Errorf("%s cannot be read %s: %.300q", name, where, diff)
			}
		}
	}
	if small, _ := p.findFile("z/.husky/small"); small.Truncated || strings.Contains(consented.String(), "filler") {
		t.Errorf("the large files use up the budget of %+v, or count as needing consent", small)
	}
	if last, _ := p.findFile("large9"); !last.Truncated || strings.Count(p.readDiff("large9"), "+filler 9") != 2200 {
		t.Errorf("the last large file is not truncated, or cannot be read in full")
	}
	for _, at := range [][2]int{{-1, 0}, {99, 0}, {0, -1}, {0, 1 << 30}} {
		_, err := p.ReadDiff(t.Context(), "project", at[0], int64(at[1]))
		assert.ErrorContains(t, err, diffview.ErrNoSuchDiff.Error())
	}
}

func TestDiffOfUTF16FileHidesSecrets(t *testing.T) {
	t.Parallel()
	lookalike := "AKIA" + "Q3ZV7NW2XK5TJ6RB"
	for _, secret := range []string{realSecret, lookalike} {
		wide := assert.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("key = " + secret + "\n"))(t)
		p := newProject(t, files{"a": "a\n"}).sandbox().write(files{".envrc": wide}).propose(Show)
		var diff strings.Builder
		assert.NoError(t, p.WriteDiff(t.Context(), &diff))
		if strings.Contains(strings.ReplaceAll(diff.String(), "\x00", ""), secret) {
			t.Errorf("the diff has %s:\n%s", secret, &diff)
		}
	}
}

func TestFileVersionDependsOnContentNotAction(t *testing.T) {
	t.Parallel()
	lines := strings.Repeat("line\n", 20)
	project := newProject(t, files{"a": lines})
	project.Write(files{"a": "uncommitted\n" + lines})
	s := project.sandbox().write(files{"a": "uncommitted\n" + lines + "new\n"})
	shown, _ := s.propose(Show).findFile("a")
	pushed, _ := s.propose(Push).findFile("a")
	later, _ := s.write(files{"a": "uncommitted\n" + lines + "newer\n"}).propose(Push).findFile("a")
	if shown.Version != pushed.Version || pushed.Version == later.Version {
		t.Errorf("the versions are %s when shown, %s for a push, and %s after an edit", shown.Version, pushed.Version, later.Version)
	}
}

func TestReportHasDiffOfEachFile(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("line\n", 20)
	s := newProject(t, files{"moved": text, "linked": "file\n", "gone": "old\n", "run": "x\n"}).sandbox()
	s.write(files{"ä": text, "linked": "-> run", "picture": "\x00", "long": strings.Repeat("diff --git a/x b/x\n", 20_000), "run": "#!\n"}).Remove("moved", "gone")
	proposal := s.propose(Show)
	assert.NoError(t, proposal.FillDiffs(t.Context()))
	got := proposal.Reports()[0].Files
	if len(got[2].Diff) < diffview.MaxFileDiff-100 || len(got[2].Diff) > diffview.MaxFileDiff {
		t.Errorf("the long diff has %d bytes", len(got[2].Diff))
	}
	got[2].Diff = ""
	equal(t, "the files", got, []diffview.File{
		{Path: "gone", Status: "deleted", Removed: 1, Diff: "@@ -1 +0,0 @@\n-old\n"},
		{Path: "linked", Status: "changed", Added: 1, Removed: 1, Diff: "@@ -1 +0,0 @@\n-file\nnew file mode 120000\n@@ -0,0 +1 @@\n+run\n\\ No newline at end of file\n"},
		{Path: "long", Status: "added", Added: 20_000, Truncated: true},
		{Path: "picture", Status: "added", Binary: true},
		{Path: "run", Status: "changed", Added: 1, Removed: 1, Diff: "old mode 100644\nnew mode 100755\n@@ -1 +1 @@\n-x\n+#!\n"},
		{Path: "ä", OldPath: "moved", Status: "renamed"},
	})
	_, err := proposal.execute(FullConsent())
	assert.ErrorContains(t, err, "only to be shown")
}
