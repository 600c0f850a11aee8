//go:build unix

package patch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (p proposal) file(path string) (File, int) {
	p.t.Helper()
	listed := p.Reports()[0].Files
	i := slices.IndexFunc(listed, func(f File) bool { return f.Path == path })
	if i < 0 {
		p.t.Fatalf("%s is not among %+v", path, listed)
	}
	return listed[i], i
}

// read returns a file's diff as the page gets it.
func (p proposal) read(path string) string {
	p.t.Helper()
	f, i := p.file(path)
	if !f.Cut {
		return f.Diff
	}
	var whole strings.Builder
	for offset := int64(0); ; {
		page := testnet.Must(p.ReadDiff(p.t.Context(), "project", i, offset))(p.t)
		if !utf8.ValidString(page.Diff) || len(page.Diff) > maxFileDiff {
			p.t.Errorf("the piece of %s at %d has %d bytes, or is not UTF-8", path, offset, len(page.Diff))
		}
		if whole.WriteString(page.Diff); page.Next == 0 {
			return whole.String()
		}
		offset = page.Next
	}
}

func TestWhateverNeedsConsentCanBeReadInFull(t *testing.T) {
	t.Parallel()
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
		return testnet.Must(unicode.UTF16(order, mark).NewEncoder().String(text))(t)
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
	testnet.Check(t, errors.Join(p.FillDiffs(t.Context()), p.WriteDiff(t.Context(), &all), p.WriteNeedingConsent(t.Context(), &consented)))
	for name, c := range cases {
		for where, diff := range map[string]string{"on the page": p.read(name), "in the whole diff": all.String(), "among what needs consent": consented.String()} {
			if !strings.Contains(diff, c.shown) {
				t.Errorf("%s cannot be read %s: %.300q", name, where, diff)
			}
		}
	}
	if small, _ := p.file("z/.husky/small"); small.Cut || strings.Contains(consented.String(), "filler") {
		t.Errorf("the large files take the room of %+v, or count as needing consent", small)
	}
	if last, _ := p.file("large9"); !last.Cut || strings.Count(p.read("large9"), "+filler 9") != 2200 {
		t.Errorf("the last large file is not cut, or cannot be read in full")
	}
	for _, at := range [][2]int{{-1, 0}, {99, 0}, {0, -1}, {0, 1 << 30}} {
		_, err := p.ReadDiff(t.Context(), "project", at[0], int64(at[1]))
		testnet.WantError(t, err, ErrNoSuchDiff.Error())
	}
}

func TestDecodingShowsNoSecret(t *testing.T) {
	t.Parallel()
	lookalike := "AKIA" + "Q3ZV7NW2XK5TJ6RB"
	for _, secret := range []string{realSecret, lookalike} {
		wide := testnet.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("key = " + secret + "\n"))(t)
		p := newProject(t, files{"a": "a\n"}).sandbox().write(files{".envrc": wide}).propose(Show)
		var diff strings.Builder
		if testnet.Check(t, p.WriteDiff(t.Context(), &diff)); strings.Contains(strings.ReplaceAll(diff.String(), "\x00", ""), secret) {
			t.Errorf("the diff has %s:\n%s", secret, &diff)
		}
	}
}

func TestAFilesVersionFollowsTheSandboxAndNotTheAction(t *testing.T) {
	t.Parallel()
	lines := strings.Repeat("line\n", 20)
	project := newProject(t, files{"a": lines})
	project.Write(files{"a": "uncommitted\n" + lines})
	s := project.sandbox().write(files{"a": "uncommitted\n" + lines + "new\n"})
	shown, _ := s.propose(Show).file("a")
	pushed, _ := s.propose(Push).file("a")
	later, _ := s.write(files{"a": "uncommitted\n" + lines + "newer\n"}).propose(Push).file("a")
	if shown.Version != pushed.Version || pushed.Version == later.Version {
		t.Errorf("the versions are %s when shown, %s for a push, and %s after an edit", shown.Version, pushed.Version, later.Version)
	}
}

func TestARefusedFileHidesNoOther(t *testing.T) {
	t.Parallel()
	project := newProject(t, files{"both": "old\n"})
	s := project.sandbox().write(files{"both": "theirs\n", "good": "good\n", ".envrc": "run\n"})
	project.Write(files{"both": "mine\n"})
	showing := func(action Action, prepare func(Request) (*Proposal, error)) proposal {
		p := proposal{t, testnet.Must(prepare(Request{Action: action}))(t).ShowingOtherFiles(prepare)}
		testnet.Check(t, p.FillDiffs(t.Context()))
		return p
	}
	p := showing(Apply, s.try)
	p.wantRefused("both: it conflicts")
	testnet.WantText(t, p.read("good")+p.read("both")+fmt.Sprint(p.Reports()[0].Sensitive), "+good", "+theirs", ".envrc")

	s.Write(files{".claude/" + realSecret: "text\n"})
	p = showing(Push, s.try)
	p.wantRefused("a file's name holds")
	if all := fmt.Sprint(p.Reports()); p.read("good") == "" || strings.Contains(all, realSecret) {
		t.Errorf("beside a name that holds a credential, got %s", all)
	}

	patch := file(".git/hooks/x") + file("good")
	forged := fmt.Sprintf("sandstile changes 1\n"+`{"name":"project","branch":"refs/heads/main","base":%q,"size":%d}`+"\n%send\n", project.Head(), len(patch), patch)
	for _, action := range []Action{Show, Apply, Push} {
		p := showing(action, func(r Request) (*Proposal, error) { return prepare(t, s.sources, strings.NewReader(forged), r) })
		p.wantRefused(".git/hooks/x: ")
		if r := p.Reports()[0]; p.read("good") == "" || len(r.Refused) != 1 || r.Excluded != nil {
			t.Errorf("to %s, got %+v", action, r)
		}
	}
}

func TestAFailedPushSaysWhyForEachRepositoryAndHoldsNoCredential(t *testing.T) {
	t.Parallel()
	good, bad := newProject(t, files{"a": "a\n"}), newProject(t, files{"a": "a\n"})
	bad.source.Name = "other"
	bad.Git("remote", "add", "mirror", "https://me:a-made-up-password@example.com/other.git")
	s := good.sandbox(bad).write(files{"a": "new\n"})
	s.At("../other").Write(files{"a": "new\n"})
	hook := filepath.Join(bad.remote.Dir, "hooks", "pre-receive")
	testnet.Check(t, os.MkdirAll(filepath.Dir(hook), 0o700))
	for said, want := range map[string]string{"not with a-made-up-password": "not with [redacted]", "not with " + realSecret: "since it holds the credential search"} {
		testnet.Check(t, os.WriteFile(hook, []byte("#!/bin/sh\necho "+said+"; exit 1\n"), 0o700))
		p := s.propose(Push)
		_, err := p.try(Consent{})
		testnet.WantError(t, err, want)
		results := p.Results()
		if len(results) != 2 {
			t.Fatalf("got %+v", results)
		}
		for _, r := range results {
			if failed := r.Name == "other"; strings.Contains(r.Failure, want) != failed || strings.Contains(r.Text, newBranch) == failed {
				t.Errorf("got %+v", r)
			}
		}
	}
}

func TestProposalsThatAreOnlyShownDisplaceNoneThatWaitsForConsent(t *testing.T) {
	t.Parallel()
	s := newProject(t, files{"a": "a\n"}).sandbox().write(files{"a": "new\n"})
	var waiting Waiting
	push := s.propose(Push)
	id, firstShown := waiting.Add("s_1", push.Proposal), waiting.Add("s_1", s.propose(Show).Proposal)
	for range maxWaiting {
		waiting.Add("s_2", s.propose(Show).Proposal)
	}
	waiting.Drop("s_2")
	if waiting.Peek("s_1", id) == nil || waiting.Peek("s_2", id) != nil || waiting.Peek("s_1", firstShown) != nil {
		t.Error("the push is gone, another session can read it, or the oldest of those shown is still there")
	}
	waiting.Drop("s_1")
	if _, err := os.Stat(push.folder.Path); err == nil {
		t.Error("a dropped proposal keeps its folder")
	}
}

func FuzzCopyAsText(f *testing.F) {
	f.Add([]byte("caf\xe9 \uFFFD €"))
	f.Fuzz(func(t *testing.T, content []byte) {
		var text bytes.Buffer
		testnet.Check(t, copyAsText(&text, bytes.NewReader(content)))
		if !utf8.Valid(text.Bytes()) || utf8.Valid(content) != bytes.Equal(text.Bytes(), content) {
			t.Errorf("%q became %q", content, &text)
		}
	})
}
