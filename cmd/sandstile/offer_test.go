//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/sandstile/sandstile/internal/sandbox/registries"
	"github.com/sandstile/sandstile/internal/state"
	"github.com/sandstile/sandstile/internal/testnet"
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

func TestRegistriesAreOfferedOnceForEachRepository(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	q, folder := newQuestioned(t), state.Folder(filepath.Join(t.TempDir(), "state"))
	add := func(repository, file string) string {
		path := filepath.Join(repository, file)
		testnet.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testnet.Check(t, os.WriteFile(path, nil, 0o600))
		return repository
	}
	agreed, declined, bare := add(t.TempDir(), "\x1b[2J/go.sum"), add(t.TempDir(), "Cargo.lock"), t.TempDir()
	want := registries.Implied(agreed)[0].Rules
	offer := func(want []string, repositories ...string) {
		t.Helper()
		if got, err := offerRegistries(folder, repositories); !slices.Equal(got, want) || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}

	q.press("y\n\n")
	offer(want, bare, agreed, declined)
	testnet.WantText(t, q.sees("[y/N]"), want[0], `\x1b[2J/go.sum`)

	// A yes covers what was shown, by whichever path the repository is named.
	link := filepath.Join(t.TempDir(), "link")
	testnet.Check(t, os.Symlink(add(agreed, "uv.lock"), link))
	q.press("y\n")
	offer(want, declined, link, agreed)

	file := filepath.Join(string(folder), answersFile)
	testnet.Check(t, os.WriteFile(file, []byte(`{"repository":"`), 0o600))
	for range 2 {
		offer(registries.Implied(declined)[0].Rules, declined)
	}
}
