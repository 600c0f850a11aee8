//go:build unix

package repo

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "home")
	if err != nil {
		panic(err)
	}
	env := map[string]string{"PATH": os.Getenv("PATH"), "TMPDIR": os.TempDir(), "HOME": home, "GIT_CONFIG_NOSYSTEM": "1"}
	os.Clearenv()
	for name, value := range env {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
	if err := os.RemoveAll(home); err != nil {
		panic(err)
	}
}

// A checkout is a work tree on the host or in a sandbox.
type checkout struct {
	t   *testing.T
	dir string
}

// files has contents by path. One that starts with "-> " is a link, and one with "#!" is executable.
type files map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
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

func needGit(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
}

func emptyFolder(t *testing.T) checkout {
	t.Helper()
	needGit(t)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return checkout{t, dir}.at("project").write(nil)
}

// newRepo commits content, if there is any.
func newRepo(t *testing.T, content files, options ...string) checkout {
	t.Helper()
	c := emptyFolder(t)
	c.git(append([]string{"init", "--template=", "--initial-branch=main"}, options...)...)
	if content != nil {
		c.commit(content)
	}
	return c
}

func (c checkout) at(name string) checkout { return checkout{c.t, filepath.Join(c.dir, name)} }

func (c checkout) try(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(c.t.Context(), "git", append([]string{"-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "protocol.file.allow=always"}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = c.dir, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %q: %w: %s", args, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

func (c checkout) git(args ...string) string {
	c.t.Helper()
	out, err := c.try("", args...)
	must(c.t, err)
	return out
}

func (c checkout) status() string { return c.git("status", "--porcelain") }
func (c checkout) head() string   { return c.git("rev-parse", "HEAD") }

func (c checkout) commit(content files) string {
	c.t.Helper()
	c.write(content).git("add", "--all")
	c.git("-c", "maintenance.auto=false", "commit", "--allow-empty", "--message=work")
	return c.head()
}

// write replaces whatever is in the way.
func (c checkout) write(content files) checkout {
	c.t.Helper()
	must(c.t, os.MkdirAll(c.dir, 0o755))
	for name, text := range content {
		file := c.dir
		for part := range strings.SplitSeq(name, "/") {
			if info, err := os.Lstat(file); err != nil || !info.IsDir() {
				must(c.t, os.RemoveAll(file))
				must(c.t, os.Mkdir(file, 0o755))
			}
			file = filepath.Join(file, part)
		}
		must(c.t, os.RemoveAll(file))
		switch target, link := strings.CutPrefix(text, "-> "); {
		case link:
			must(c.t, os.Symlink(target, file))
		case strings.HasPrefix(text, "#!"):
			must(c.t, os.WriteFile(file, []byte(text), 0o755))
		default:
			must(c.t, os.WriteFile(file, []byte(text), 0o644))
		}
	}
	return c
}

func (c checkout) remove(names ...string) {
	c.t.Helper()
	for _, name := range names {
		must(c.t, os.RemoveAll(filepath.Join(c.dir, name)))
	}
}

// read returns all but the top .git. A mode that the content does not imply is noted before it.
func (c checkout) read() files {
	c.t.Helper()
	found := files{}
	must(c.t, filepath.Walk(c.dir, func(file string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(file, c.dir+"/")
		switch {
		case err != nil:
			return err
		case name == ".git" && info.IsDir():
			return filepath.SkipDir
		case name == ".git":
		case isLink(info):
			target, err := os.Readlink(file)
			found[name] = "-> " + target
			return err
		case info.Mode().IsRegular():
			content, err := os.ReadFile(file)
			found[name] = string(content)
			if executable := info.Mode()&0o100 != 0; executable != bytes.HasPrefix(content, []byte("#!")) {
				found[name] = fmt.Sprintf("(executable: %t) %s", executable, content)
			}
			return err
		}
		return nil
	}))
	return found
}

// A sandbox has the copy of one repository.
type sandbox struct {
	checkout
	layout Layout
	source Source
	sent   []byte
}

func (c checkout) source(extra ...string) Source {
	return Source{Name: "project", Dir: c.dir, Extra: extra}
}

func (c checkout) plant(extra ...string) sandbox {
	c.t.Helper()
	return plant(c.t, c.source(extra...), nil)
}

func newLayout(t *testing.T) Layout {
	dir := t.TempDir()
	return Layout{Repos: filepath.Join(dir, "repos"), Start: filepath.Join(dir, "start")}
}

func plant(t *testing.T, source Source, kept io.Reader) sandbox {
	t.Helper()
	var sent bytes.Buffer
	must(t, Send(t.Context(), &sent, []Source{source}, nil, kept))
	at := newLayout(t)
	must(t, Plant(t.Context(), bytes.NewReader(sent.Bytes()), at))
	return sandbox{checkout{t, at.Repos}.at(source.Name), at, source, sent.Bytes()}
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
	s.t.Helper()
	var kept bytes.Buffer
	must(s.t, Collect(s.t.Context(), &kept, s.layout))
	return &kept
}

func (s sandbox) changes() collected {
	s.t.Helper()
	all, err := readAll(s.kept())
	must(s.t, err)
	return all[0]
}

// resume also checks that collecting at once gives the same again.
func (s sandbox) resume() sandbox {
	s.t.Helper()
	kept := s.kept().String()
	next := plant(s.t, s.source, strings.NewReader(kept))
	equal(s.t, "what is collected after a resume", next.kept().String(), kept)
	return next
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
	s.t.Helper()
	equal(s.t, "files", s.read(), host.read())
	equal(s.t, "status", s.status(), host.status())
	equal(s.t, "branch", s.git("branch", "--show-current"), host.git("branch", "--show-current"))
	equal(s.t, "patch", s.changes().Patch, "")
}
