//go:build unix

// The tests of this package also cover the packages collect, gitdir, tarstream and volume, because each test
// takes a real repository through a copy, a collection and a resume.

package repo

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/changes/volume"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestMain(m *testing.M) { testrepo.Main(m) }

type (
	checkout = testrepo.Checkout
	files    = testrepo.Files
)

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// dropRoot switches from root to another user until the test ends, so that file modes take effect. That
// affects the whole process, so the test must not be parallel.
func dropRoot(t *testing.T) {
	if os.Geteuid() == 0 {
		assert.NoError(t, syscall.Seteuid(65534))
		t.Cleanup(func() { assert.NoError(t, syscall.Seteuid(0)) })
		t.Setenv("HOME", t.TempDir())
	}
}

// A sandbox is the copy of one repository in temporary folders that stand in for the volumes.
type sandbox struct {
	checkout
	layout volume.Layout
	source Source
	sent   []byte // the output of Send
}

func newSource(host checkout, extra ...string) Source {
	return Source{Name: "project", Dir: host.Dir, Extra: extra}
}

func newLayout(t testing.TB) volume.Layout {
	dir := assert.Must(filepath.EvalSymlinks(t.TempDir()))(t)
	home := filepath.Join(dir, "home")
	assert.NoError(t, os.Mkdir(home, 0o755))
	return volume.Layout{Repos: filepath.Join(dir, "repos"), Start: filepath.Join(dir, "start"), OtherVolumes: map[string]string{home: home}}
}

// newSandbox copies host into a new sandbox, with the paths in extra as --copy.
func newSandbox(host checkout, extra ...string) sandbox {
	host.T.Helper()
	return startSandbox(host.T, newSource(host, extra...), nil)
}

// startSandbox copies source into new volumes. If saved is not nil, it resumes from that archive.
func startSandbox(t testing.TB, source Source, saved io.Reader) sandbox {
	t.Helper()
	return startSandboxIn(t, source, saved, newLayout(t))
}

func startSandboxIn(t testing.TB, source Source, saved io.Reader, layout volume.Layout) sandbox {
	t.Helper()
	var sent bytes.Buffer
	assert.NoError(t, Send(t.Context(), &sent, []Source{source}, saved))
	assert.NoError(t, Receive(t.Context(), bytes.NewReader(sent.Bytes()), layout))
	return sandbox{checkout{T: t, Dir: layout.Repos}.Subfolder(source.Name), layout, source, sent.Bytes()}
}

// sh runs a script in the work tree, with the sandbox's home as $HOME. It returns the output
// without the path of the temporary folder.
func (s sandbox) sh(script string) string {
	s.T.Helper()
	cmd := exec.CommandContext(s.T.Context(), "sh", "-ec", script)
	cmd.Dir = s.Dir
	cmd.Env = append(os.Environ(), "HOME="+s.Subfolder("../../home").Dir, "GIT_EDITOR=true",
		"GIT_AUTHOR_NAME=Agent", "GIT_AUTHOR_EMAIL=agent@example.com", "GIT_COMMITTER_NAME=Agent", "GIT_COMMITTER_EMAIL=agent@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.T.Fatalf("%s: %v\n%s", script, err, out)
	}
	return s.stripTempDir(strings.TrimSuffix(string(out), "\n"))
}

func (s sandbox) stripTempDir(text string) string {
	return strings.ReplaceAll(text, filepath.Dir(s.layout.Repos), "")
}

// collect returns the archive of the sandbox's work.
func (s sandbox) collect() *bytes.Buffer {
	s.T.Helper()
	var saved bytes.Buffer
	assert.NoError(s.T, collect.Run(s.T.Context(), &saved, s.layout))
	return &saved
}

// collected has the comparable fields of an [archive.Changes], with its patch read into memory.
type collected struct {
	Name, Base string
	Parents    []string
	Patch      string
}

// changes collects the work, and returns the changes of the main work tree.
func (s sandbox) changes() collected {
	s.T.Helper()
	var all []collected
	for changes, err := range archive.Read(s.collect()) {
		assert.NoError(s.T, err)
		patch := assert.Must(io.ReadAll(changes.Patch))(s.T)
		equal(s.T, "the patch's size", int64(len(patch)), changes.Size)
		all = append(all, collected{changes.Name, changes.Base, changes.Parents, string(patch)})
	}
	return all[0]
}

var patchedFile = regexp.MustCompile(`(?m)^diff --git "?a/(.*?)"? "?b/`)

// paths lists the files in the patch, separated by spaces.
func (c collected) paths() string {
	var names []string
	for _, match := range patchedFile.FindAllStringSubmatch(c.Patch, -1) {
		names = append(names, match[1])
	}
	return strings.Join(names, " ")
}

// remainder returns the work in an archive that the main work tree's changes do not include.
func (s sandbox) remainder(saved io.Reader) archive.Remainder {
	s.T.Helper()
	var remainder archive.Remainder
	for changes, err := range archive.Read(saved) {
		assert.NoError(s.T, err)
		remainder.Add(changes.Remainder)
	}
	return remainder
}

// remainderText returns what the user is told about the remainder of an archive.
func (s sandbox) remainderText(saved io.Reader) string {
	s.T.Helper()
	var texts []string
	remainder := s.remainder(saved)
	for _, other := range remainder.Others {
		texts = append(texts, other.Text)
	}
	for _, leftOut := range remainder.LeftOut {
		texts = append(texts, leftOut.Text)
	}
	return s.stripTempDir(strings.Join(texts, "; "))
}

// dumpPatches returns the parts of an archive that the host reads, in a form that does not depend on the temporary folder.
func (s sandbox) dumpPatches(saved string) string {
	s.T.Helper()
	var dump strings.Builder
	for record, err := range archive.Records(strings.NewReader(saved)) {
		assert.NoError(s.T, err)
		for _, v := range record.Versions {
			fmt.Fprintln(&dump, v.Kind, v.Name, v.Files, v.Commits, v.Included, v.Origin)
		}
		fmt.Fprintln(&dump, record.Name, record.Origin)
		assert.Must(io.Copy(&dump, io.MultiReader(record.Patches...)))(s.T)
	}
	return s.stripTempDir(dump.String())
}

// resume collects the work and resumes it in new volumes. It also checks that the new sandbox gives the same patches.
func (s sandbox) resume() sandbox {
	s.T.Helper()
	saved := s.collect().String()
	next := startSandbox(s.T, s.source, strings.NewReader(saved))
	equal(s.T, "what is collected after a resume", next.dumpPatches(next.collect().String()), s.dumpPatches(saved))
	return next
}

// restart collects the work and resumes it at the same paths, as happens in a container.
func (s sandbox) restart() sandbox {
	s.T.Helper()
	return s.restartFrom(s.collect())
}

// restartFrom empties the volumes, and resumes from an archive in them.
func (s sandbox) restartFrom(saved io.Reader) sandbox {
	s.T.Helper()
	s.Subfolder("../..").Remove("repos", "start", "home")
	s.Subfolder("../../home").Write(nil)
	return startSandboxIn(s.T, s.source, saved, s.layout)
}

// wantSameAs checks that the sandbox has the host's files, status and branch, and no changes.
func (s sandbox) wantSameAs(host checkout) {
	s.T.Helper()
	equal(s.T, "files", s.Read(), host.Read())
	equal(s.T, "status", s.Status(), host.Status())
	equal(s.T, "branch", s.Git("branch", "--show-current"), host.Git("branch", "--show-current"))
	equal(s.T, "patch", s.changes().Patch, "")
}
