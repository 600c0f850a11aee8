//go:build unix

package repo

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

type (
	checkout = testrepo.Checkout
	files    = testrepo.Files
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// A sandbox has the copy of one repository.
type sandbox struct {
	checkout
	layout Layout
	source Source
	sent   []byte
}

func sourceOf(c checkout, extra ...string) Source {
	return Source{Name: "project", Dir: c.Dir, Extra: extra}
}

func copyOf(c checkout, extra ...string) sandbox {
	c.T.Helper()
	return plant(c.T, sourceOf(c, extra...), nil)
}

func newLayout(t testing.TB) Layout {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	home := filepath.Join(dir, "home")
	must(t, os.Mkdir(home, 0o755))
	return Layout{Repos: filepath.Join(dir, "repos"), Start: filepath.Join(dir, "start"), Elsewhere: map[string]string{home: home}}
}

func plant(t testing.TB, source Source, kept io.Reader) sandbox {
	t.Helper()
	return plantAt(t, source, kept, newLayout(t))
}

func plantAt(t testing.TB, source Source, kept io.Reader, at Layout) sandbox {
	t.Helper()
	var sent bytes.Buffer
	must(t, Send(t.Context(), &sent, []Source{source}, kept))
	must(t, Plant(t.Context(), bytes.NewReader(sent.Bytes()), at))
	return sandbox{checkout{T: t, Dir: at.Repos}.At(source.Name), at, source, sent.Bytes()}
}

// collected is Changes, with the patch read.
type collected struct {
	Name, Base string
	Parents    []string
	Patch      string
}

func readAll(r io.Reader) ([]collected, error) {
	var all []collected
	for changes, err := range Read(r) {
		if err != nil {
			return all, err
		}
		patch, err := io.ReadAll(changes.Patch)
		if err != nil {
			return all, err
		}
		if int64(len(patch)) != changes.Size {
			panic("a patch does not have its size")
		}
		all = append(all, collected{changes.Name, changes.Base, changes.Parents, string(patch)})
	}
	return all, nil
}

func (s sandbox) kept() *bytes.Buffer {
	s.T.Helper()
	var kept bytes.Buffer
	must(s.T, Collect(s.T.Context(), &kept, s.layout))
	return &kept
}

func (s sandbox) changes() collected {
	s.T.Helper()
	all, err := readAll(s.kept())
	must(s.T, err)
	return all[0]
}

// resume also checks that collecting at once gives the same again.
func (s sandbox) resume() sandbox {
	s.T.Helper()
	kept := s.kept().String()
	next := plant(s.T, s.source, strings.NewReader(kept))
	equal(s.T, "what is collected after a resume", next.patches(next.kept().String()), s.patches(kept))
	return next
}

// patches returns all of kept that the host reads, whatever the sandbox's folder.
func (s sandbox) patches(kept string) string {
	s.T.Helper()
	var all strings.Builder
	for r, err := range records(strings.NewReader(kept)) {
		must(s.T, err)
		for _, v := range r.Versions {
			fmt.Fprintln(&all, v.Kind, v.Name, v.Files, v.Commits, v.Included, v.origin)
		}
		fmt.Fprintln(&all, r.Name, r.origin)
		for _, section := range r.sections {
			_, err := io.Copy(&all, section)
			must(s.T, err)
		}
	}
	return strings.ReplaceAll(all.String(), filepath.Dir(s.layout.Repos), "")
}

var patchedFile = regexp.MustCompile(`(?m)^diff --git "?a/(.*?)"? "?b/`)

// paths lists the files in the patch.
func (c collected) paths() string {
	var names []string
	for _, match := range patchedFile.FindAllStringSubmatch(c.Patch, -1) {
		names = append(names, match[1])
	}
	return strings.Join(names, " ")
}

// sameAs checks the files, the status and the branch.
func (s sandbox) sameAs(host checkout) {
	s.T.Helper()
	equal(s.T, "files", s.Read(), host.Read())
	equal(s.T, "status", s.Status(), host.Status())
	equal(s.T, "branch", s.Git("branch", "--show-current"), host.Git("branch", "--show-current"))
	equal(s.T, "patch", s.changes().Patch, "")
}
