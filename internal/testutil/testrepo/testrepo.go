// Package testrepo makes git repositories for tests.
package testrepo

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// Main runs the tests with a new HOME and nothing else of the environment.
func Main(m *testing.M) {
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

// A Checkout is a work tree on the host or in a sandbox.
type Checkout struct {
	T   testing.TB
	Dir string
}

// Files has contents by path. One that starts with "-> " is a link, and one with "#!" is executable.
type Files map[string]string

// Folder returns an empty one. It skips the test if there is no git.
func Folder(t testing.TB) Checkout {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testnet.Check(t, err)
	return Checkout{t, dir}.At("project").Write(nil)
}

// New commits content, if there is any.
func New(t testing.TB, content Files, options ...string) Checkout {
	t.Helper()
	c := Folder(t)
	c.Git(append([]string{"init", "--template=", "--initial-branch=main"}, options...)...)
	if content != nil {
		c.Commit(content)
	}
	return c
}

// At returns a folder in it.
func (c Checkout) At(name string) Checkout { return Checkout{c.T, filepath.Join(c.Dir, name)} }

// Try runs git.
func (c Checkout) Try(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(c.T.Context(), "git", append([]string{"-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "protocol.file.allow=always"}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = c.Dir, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %q: %w: %s", args, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// Git runs git, which must succeed.
func (c Checkout) Git(args ...string) string {
	c.T.Helper()
	out, err := c.Try("", args...)
	testnet.Check(c.T, err)
	return out
}

// Status returns git's.
func (c Checkout) Status() string { return c.Git("status", "--porcelain") }

// Head returns its commit.
func (c Checkout) Head() string { return c.Git("rev-parse", "HEAD") }

// Commit writes content, and commits all that there is.
func (c Checkout) Commit(content Files) string {
	c.T.Helper()
	c.Write(content).Git("add", "--all")
	c.Git("-c", "maintenance.auto=false", "commit", "--allow-empty", "--message=work")
	return c.Head()
}

// Write replaces whatever is in the way.
func (c Checkout) Write(content Files) Checkout {
	c.T.Helper()
	testnet.Check(c.T, os.MkdirAll(c.Dir, 0o755))
	for name, text := range content {
		file := c.Dir
		for part := range strings.SplitSeq(name, "/") {
			if info, err := os.Lstat(file); err != nil || !info.IsDir() {
				testnet.Check(c.T, os.RemoveAll(file))
				testnet.Check(c.T, os.Mkdir(file, 0o755))
			}
			file = filepath.Join(file, part)
		}
		testnet.Check(c.T, os.RemoveAll(file))
		switch target, link := strings.CutPrefix(text, "-> "); {
		case link:
			testnet.Check(c.T, os.Symlink(target, file))
		case strings.HasPrefix(text, "#!"):
			testnet.Check(c.T, os.WriteFile(file, []byte(text), 0o755))
		default:
			testnet.Check(c.T, os.WriteFile(file, []byte(text), 0o644))
		}
	}
	return c
}

// Remove removes files and folders.
func (c Checkout) Remove(names ...string) {
	c.T.Helper()
	for _, name := range names {
		testnet.Check(c.T, os.RemoveAll(filepath.Join(c.Dir, name)))
	}
}

// Read returns all but the top .git. A mode that the content does not imply is noted before it.
func (c Checkout) Read() Files {
	c.T.Helper()
	found := Files{}
	testnet.Check(c.T, filepath.Walk(c.Dir, func(file string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(file, c.Dir+"/")
		switch {
		case err != nil:
			return err
		case name == ".git" && info.IsDir():
			return filepath.SkipDir
		case name == ".git":
		case info.Mode().Type() == fs.ModeSymlink:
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
