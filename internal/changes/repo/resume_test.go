//go:build unix

package repo

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestResumeIgnoresLaterCommitsOnHost(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1\n", "b": "1\n", "c": "1\n", ".gitignore": "*.out\n.env\n"})
	base := host.Head()
	box := newSandbox(host.Write(files{"a": "user\n", "draft": "user\n", ".env": "old"}), ".env")
	box.Write(files{"forced.out": "kept", "built.out": "lost"}).Git("add", "--force", "forced.out")
	box.Remove("c")
	box.Commit(files{"b": "agent\n", "draft": "user\nagent\n"})
	later := host.Commit(files{"a": "later\n", "new": "later\n", ".env": "new"})
	host.Git("tag", "later")
	host.Git("branch", "--move", "main/renamed")

	next := box.resume().resume()
	equal(t, "files", next.Read(), files{
		"a": "user\n", "b": "agent\n", "draft": "user\nagent\n", "forced.out": "kept", ".env": "new", ".gitignore": "*.out\n.env\n",
	})
	equal(t, "status", next.Git("status", "--porcelain", "--branch"), "## main")
	equal(t, "HEAD and its parent", next.Git("rev-parse", "HEAD", "HEAD^"), box.Head()+"\n"+base)
	equal(t, "the new tag", next.Git("rev-parse", "later"), later)
	equal(t, "patched", next.changes().paths(), "b c draft forced.out")
}

func TestResumeFailsWithoutBaseCommit(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1"})
	saved := newSandbox(host).collect()
	other := testrepo.New(t, files{"b": "2"})
	assert.ErrorContains(t, Send(t.Context(), io.Discard, []Source{newSource(other)}, saved), "no longer has commit "+host.Head())
}

func TestResumeRejectsTruncatedOrMismatchedArchive(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{"a": "1"})
	box := newSandbox(host)
	box.Write(files{"a": "2"})
	saved, other := box.collect().Bytes(), Source{Name: "other", Dir: host.Dir}
	send := func(saved []byte, sources ...Source) error {
		return Send(t.Context(), io.Discard, sources, bytes.NewReader(saved))
	}
	assert.ErrorContains(t, send(saved, other), "are for project")
	assert.ErrorContains(t, send(saved, newSource(host), other), "nothing for other")
	assert.ErrorContains(t, send(saved[:len(saved)-1], newSource(host)), "cut short")
	assert.ErrorContains(t, send(saved[:len(saved)-10], newSource(host)), "cut short")
}

func TestResumeWritesNoExtraFileThroughSymlink(t *testing.T) {
	t.Parallel()
	host := testrepo.New(t, files{".gitignore": "/conf/key\n/gone\n", "public/a": "1"})
	box := newSandbox(host.Write(files{"conf/key": "made up", "gone": "soon"}), "conf/key", "gone")
	box.Write(files{"conf": "-> public"})
	host.Remove("gone")
	equal(t, "files", box.resume().Read(), files{".gitignore": "/conf/key\n/gone\n", "public/a": "1", "conf": "-> public"})
}

func TestResumePreservesRandomChanges(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			host := testrepo.New(t, nil)
			mutateRandomly(random, host)
			host.Commit(nil)
			mutateRandomly(random, host)
			host.Git("add", "--all")
			mutateRandomly(random, host)
			box := newSandbox(host)
			box.wantSameAs(host)
			for range 2 {
				mutateRandomly(random, box.checkout)
				if random.IntN(2) == 0 {
					box.Commit(nil)
				}
				mutateRandomly(random, host)
				want := box.Read()
				box = box.resume()
				equal(t, "files", box.Read(), want)
			}
		})
	}
}

// mutateRandomly adds, edits, renames and removes files. It uses few names, so that files, symlinks and folders often replace each other.
func mutateRandomly(random *rand.Rand, c checkout) {
	names := []string{"a", "b", "c d", "-e ", "日本", "line\nbreak", `q"\*`, "\ttab\r"}
	texts := []string{"one\n", "two\r\n", "three", " \n", "\n", "\r", "#!", "\x00\xff", "-- \n", "\\ No newline at end of file\n", "diff --git a/a b/a\n"}
	name := func() string {
		parts := make([]string, 1+random.IntN(3)*random.IntN(2))
		for i := range parts {
			parts[i] = names[random.IntN(len(names))]
		}
		return strings.Join(parts, "/")
	}
	text := func() string {
		var b strings.Builder
		for range random.IntN(6) {
			b.WriteString(texts[random.IntN(len(texts))])
		}
		return b.String()
	}
	for range 15 {
		now := c.Read()
		old := slices.Sorted(maps.Keys(now))
		if len(old) == 0 {
			c.Write(files{name(): text()})
			continue
		}
		one := old[random.IntN(len(old))]
		link := strings.HasPrefix(now[one], "-> ")
		switch choice := random.IntN(8); {
		case choice == 0:
			c.Remove(one)
		case choice == 1:
			c.Remove(one)
			c.Write(files{name(): now[one]})
		case choice == 2:
			c.Write(files{name(): "-> " + name()})
		case choice == 3 && !link:
			assert.NoError(c.T, os.Chmod(filepath.Join(c.Dir, one), []os.FileMode{0o644, 0o755}[random.IntN(2)]))
		case choice == 4 && !link:
			c.Write(files{one: text() + now[one] + text()})
		default:
			c.Write(files{name(): text()})
		}
	}
}
