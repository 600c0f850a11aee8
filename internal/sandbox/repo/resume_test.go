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
)

func TestResumeIgnoresWhatTheUserHasDoneSince(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"a": "1\n", "b": "1\n", "c": "1\n", ".gitignore": "*.out\n.env\n"})
	base := host.head()
	box := host.write(files{"a": "user\n", "draft": "user\n", ".env": "old"}).plant(".env")
	box.write(files{"forced.out": "kept", "built.out": "lost"}).git("add", "--force", "forced.out")
	box.remove("c")
	box.commit(files{"b": "agent\n", "draft": "user\nagent\n"})
	later := host.commit(files{"a": "later\n", "new": "later\n", ".env": "new"})
	host.git("tag", "later")
	host.git("branch", "--move", "main/renamed")

	next := box.resume().resume()
	equal(t, "files", next.read(), files{
		"a": "user\n", "b": "agent\n", "draft": "user\nagent\n", "forced.out": "kept", ".env": "new", ".gitignore": "*.out\n.env\n",
	})
	equal(t, "status", next.git("status", "--porcelain", "--branch"), "## main\n M a\n M b\n D c\n?? draft")
	equal(t, "HEAD", next.head(), base)
	equal(t, "the new tag", next.git("rev-parse", "later"), later)
	equal(t, "patched", next.changes().paths(), "b c draft forced.out")
}

func TestResumeNeedsTheBase(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"a": "1"})
	kept := host.plant().kept()
	other := newRepo(t, files{"b": "2"})
	wantError(t, Send(t.Context(), io.Discard, []Source{other.source()}, nil, kept), "no longer has commit "+host.head())
}

func TestResumeNeedsWholeChangesForTheSameRepositories(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{"a": "1"})
	box := host.plant()
	box.write(files{"a": "2"})
	kept, other := box.kept().Bytes(), Source{Name: "other", Dir: host.dir}
	send := func(kept []byte, sources ...Source) error {
		return Send(t.Context(), io.Discard, sources, nil, bytes.NewReader(kept))
	}
	wantError(t, send(kept, other), "are for project")
	wantError(t, send(kept, host.source(), other), "nothing for other")
	wantError(t, send(kept[:len(kept)-1], host.source()), "cut short")
	wantError(t, send(kept[:len(kept)-10], host.source()), "cut short")
}

func TestResumePutsNoExtraFileThroughTheAgentsLink(t *testing.T) {
	t.Parallel()
	host := newRepo(t, files{".gitignore": "/conf/key\n/gone\n", "public/a": "1"})
	box := host.write(files{"conf/key": "made up", "gone": "soon"}).plant("conf/key", "gone")
	box.write(files{"conf": "-> public"})
	host.remove("gone")
	equal(t, "files", box.resume().read(), files{".gitignore": "/conf/key\n/gone\n", "public/a": "1", "conf": "-> public"})
}

func TestRandomChangesSurvive(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			host := newRepo(t, nil)
			scramble(random, host)
			host.commit(nil)
			scramble(random, host)
			host.git("add", "--all")
			scramble(random, host)
			box := host.plant()
			box.sameAs(host)
			for range 2 {
				scramble(random, box.checkout)
				if random.IntN(2) == 0 {
					box.commit(nil)
				}
				scramble(random, host)
				want := box.read()
				box = box.resume()
				equal(t, "files", box.read(), want)
			}
		})
	}
}

// scramble uses few names, so that files, links and folders take each other's places.
func scramble(random *rand.Rand, c checkout) {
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
		now := c.read()
		old := slices.Sorted(maps.Keys(now))
		if len(old) == 0 {
			c.write(files{name(): text()})
			continue
		}
		one := old[random.IntN(len(old))]
		link := strings.HasPrefix(now[one], "-> ")
		switch choice := random.IntN(8); {
		case choice == 0:
			c.remove(one)
		case choice == 1:
			c.remove(one)
			c.write(files{name(): now[one]})
		case choice == 2:
			c.write(files{name(): "-> " + name()})
		case choice == 3 && !link:
			must(c.t, os.Chmod(filepath.Join(c.dir, one), []os.FileMode{0o644, 0o755}[random.IntN(2)]))
		case choice == 4 && !link:
			c.write(files{one: text() + now[one] + text()})
		default:
			c.write(files{name(): text()})
		}
	}
}
