// Package testrepo creates git repositories for tests, and fake secrets to put in them. Start
// with [New]. A package that uses it calls [Main] from its TestMain.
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

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// Main runs the tests with an empty HOME and a minimal environment, so that the
// developer's git configuration cannot affect them.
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

// A Checkout is a test's work tree. Its methods end the test on an error, except where they
// return one.
type Checkout struct {
	T   testing.TB
	Dir string
}

// Files maps slash-separated paths to file contents. Content that starts with "-> " stands for
// a symbolic link to the rest, and content that starts with "#!" makes the file executable.
type Files map[string]string

// NewFolder returns an empty folder that is not a repository yet. It skips the test if git is not
// installed.
func NewFolder(t testing.TB) Checkout {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	assert.NoError(t, err)
	return Checkout{t, dir}.Subfolder("project").Write(nil)
}

// New creates a repository with the branch main, and commits content unless it is nil. The
// options are passed to git init.
func New(t testing.TB, content Files, options ...string) Checkout {
	t.Helper()
	c := NewFolder(t)
	c.Git(append([]string{"init", "--template=", "--initial-branch=main"}, options...)...)
	if content != nil {
		c.Commit(content)
	}
	return c
}

// Subfolder returns the checkout for a subfolder of c, without creating the folder.
func (c Checkout) Subfolder(name string) Checkout { return Checkout{c.T, filepath.Join(c.Dir, name)} }

// TryGit runs git with the given input, and returns its output without the final newline.
func (c Checkout) TryGit(stdin string, args ...string) (string, error) {
	config := []string{"-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "protocol.file.allow=always"}
	cmd := exec.CommandContext(c.T.Context(), "git", append(config, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = c.Dir, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %q: %w: %s", args, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// Git runs git, which must succeed, and returns its output without the final newline.
func (c Checkout) Git(args ...string) string {
	c.T.Helper()
	out, err := c.TryGit("", args...)
	assert.NoError(c.T, err)
	return out
}

// Status returns the output of git status --porcelain.
func (c Checkout) Status() string { return c.Git("status", "--porcelain") }

// Head returns the id of the commit that is checked out.
func (c Checkout) Head() string { return c.Git("rev-parse", "HEAD") }

// Commit writes content, commits every change in the work tree, and returns the commit's id.
func (c Checkout) Commit(content Files) string {
	c.T.Helper()
	c.Write(content).Git("add", "--all")
	c.Git("-c", "maintenance.auto=false", "commit", "--allow-empty", "--message=work")
	return c.Head()
}

// Write creates the files in content, replacing any file, link or folder that is in the way.
// It returns c.
func (c Checkout) Write(content Files) Checkout {
	c.T.Helper()
	assert.NoError(c.T, os.MkdirAll(c.Dir, 0o755))
	for name, text := range content {
		file := c.Dir
		for part := range strings.SplitSeq(name, "/") {
			if info, err := os.Lstat(file); err != nil || !info.IsDir() {
				assert.NoError(c.T, os.RemoveAll(file))
				assert.NoError(c.T, os.Mkdir(file, 0o755))
			}
			file = filepath.Join(file, part)
		}
		assert.NoError(c.T, os.RemoveAll(file))
		switch target, link := strings.CutPrefix(text, "-> "); {
		case link:
			assert.NoError(c.T, os.Symlink(target, file))
		case strings.HasPrefix(text, "#!"):
			assert.NoError(c.T, os.WriteFile(file, []byte(text), 0o755))
		default:
			assert.NoError(c.T, os.WriteFile(file, []byte(text), 0o644))
		}
	}
	return c
}

// Remove deletes the named files and folders from the work tree.
func (c Checkout) Remove(names ...string) {
	c.T.Helper()
	for _, name := range names {
		assert.NoError(c.T, os.RemoveAll(filepath.Join(c.Dir, name)))
	}
}

// Read returns every file in the work tree except the top-level .git. If a file's executable bit
// differs from what its content implies, the content is prefixed with a note about the bit.
func (c Checkout) Read() Files {
	c.T.Helper()
	found := Files{}
	assert.NoError(c.T, filepath.Walk(c.Dir, func(file string, info fs.FileInfo, err error) error {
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
