//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A questioned is a user at a real terminal, which is this process's stdin and stderr.
type questioned struct {
	t        *testing.T
	keyboard *os.File
	mu       sync.Mutex
	shown    []byte
	seen     int
}

func newQuestioned(t *testing.T) *questioned {
	keyboard, terminal, err := pty.Open()
	testnet.Check(t, err)
	q := &questioned{t: t, keyboard: keyboard}
	var showing sync.WaitGroup
	showing.Go(func() { _, _ = io.Copy(q, keyboard) })
	stdin, stderr := os.Stdin, os.Stderr
	os.Stdin, os.Stderr = terminal, terminal
	t.Cleanup(func() {
		os.Stdin, os.Stderr = stdin, stderr
		q.press("\n") // for a read that was given up
		_ = terminal.Close()
		showing.Wait()
		_ = keyboard.Close()
	})
	return q
}

func (q *questioned) Write(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shown = append(q.shown, p...)
	return len(p), nil
}

func (q *questioned) press(keys string) { testnet.Must(q.keyboard.WriteString(keys))(q.t) }

// sees waits for text, and returns what was shown from the last such text to its end.
func (q *questioned) sees(text string) (shown string) {
	q.t.Helper()
	testnet.Eventually(q.t, text, func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		before, _, found := strings.Cut(string(q.shown[q.seen:]), text)
		if found {
			shown = before + text
			q.seen += len(shown)
		}
		return found
	})
	return shown
}

func TestConfirmTakesOneLineAndOnlyAYes(t *testing.T) {
	q := newQuestioned(t)
	q.press("y\n YES \n\nn\nyep\ny\x04\x04next\n")
	for i, want := range []bool{true, true, false, false, false, false} {
		if got, err := confirm("Really?"); got != want || err != nil {
			t.Errorf("answer %d: got %v, %v", i, got, err)
		}
	}
	if rest, err := ask("And?"); rest != "next" {
		t.Errorf("the next reader got %q, %v", rest, err)
	}
}

func TestAnInterruptEndsAQuestion(t *testing.T) {
	q := newQuestioned(t)
	ended := make(chan error, 1)
	go func() {
		_, err := confirm("Really?")
		ended <- err
	}()
	q.sees("Really? [y/N] ")
	testnet.Check(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
	if err := testnet.Receive(t, "the end", ended); !errors.Is(err, errInterrupted) {
		t.Errorf("got %v", err)
	}
}

// addFile returns the repository.
func addFile(t *testing.T, repository, name, content string) string {
	path := filepath.Join(repository, name)
	testnet.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testnet.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return repository
}

func wantOffered(t *testing.T, folder state.Folder, want []string, repositories ...string) {
	t.Helper()
	if got, err := offerRegistries(t.Context(), folder, repositories); !slices.Equal(got, want) || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

var crates = []string{"READ index.crates.io", "READ static.crates.io"}

func TestRegistriesAreOfferedOnceForEachRepository(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	q, folder := newQuestioned(t), state.Folder(filepath.Join(t.TempDir(), "state"))
	agreed, declined, bare := addFile(t, t.TempDir(), "\x1b[2J/Cargo.lock", ""), addFile(t, t.TempDir(), "composer.lock", ""), t.TempDir()

	q.press("y\n\n")
	wantOffered(t, folder, crates, bare, agreed, declined)
	testnet.WantText(t, q.sees("[y/N]"), crates[0], `\x1b[2J/Cargo.lock`)

	// A yes covers what was shown, by whichever path the repository is named.
	link := filepath.Join(t.TempDir(), "link")
	testnet.Check(t, os.Symlink(addFile(t, agreed, "pom.xml", ""), link))
	q.press("y\n")
	wantOffered(t, folder, crates, declined, link, agreed)

	addFile(t, string(folder), answersFile, `{"repository":"`)
	for range 2 {
		wantOffered(t, folder, []string{"READ repo.packagist.org"}, declined)
	}
}

func TestTheHostsThatALockFileNamesHaveCautionsAndAQuestionOfTheirOwn(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	var lock strings.Builder
	named := []string{"READ index.crate.io", "READ xn--bcher-kva.example.com", "READ stranger.github.io", "READ api.openai.com", "READ mirror.example.com"}
	for _, rule := range named {
		fmt.Fprintf(&lock, "source = \"sparse+https://%s/\"\n", strings.TrimPrefix(rule, "READ "))
	}
	q, repository := newQuestioned(t), addFile(t, t.TempDir(), "Cargo.lock", lock.String())
	for keys, want := range map[string][]string{"y\nn\n": crates, "n\ny\n": named, "y\ny\n": slices.Concat(crates, named)} {
		q.press(keys)
		wantOffered(t, state.Folder(t.TempDir()), want, repository)
		if first := q.sees("[y/N]"); strings.Contains(first, "mirror.example.com") {
			t.Errorf("the first question has the repository's own host:\n%s", first)
		}
		testnet.WantText(t, q.sees("[y/N]"), "its authors chose them", "READ mirror.example.com (from Cargo.lock)",
			"Looks like index.crates.io", "bücher", "Anyone can host under github.io", "An AI host")
	}
}

func TestAnAnswerForWholeHostsNowAllowsOnlyReads(t *testing.T) {
	repository := testnet.Must(filepath.EvalSymlinks(t.TempDir()))(t)
	folder := addFile(t, t.TempDir(), answersFile, fmt.Sprintf(`{"repository":%q,"rules":["index.crates.io","static.crates.io"]}`, repository))
	wantOffered(t, state.Folder(folder), crates, repository)
}
