// Package consoletest lets a test play the user at a terminal. Start with [NewTerminal].
package consoletest

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A Terminal is a Console whose three streams are one pseudo-terminal. It has no environment variables.
type Terminal struct {
	*console.Console

	t      *testing.T
	master *os.File

	mu     sync.Mutex
	unread string // the output that WaitFor has not returned yet
}

// NewTerminal opens a Terminal, which is closed when the test ends. It needs a Unix system.
func NewTerminal(t *testing.T) *Terminal {
	master, tty, err := pty.Open()
	assert.NoError(t, err)
	terminal := &Terminal{Console: console.New(tty, tty, tty, nil), t: t, master: master}
	var reader sync.WaitGroup
	reader.Go(terminal.collectOutput)
	t.Cleanup(func() {
		terminal.Type("\n") // This ends the read of a question that was interrupted.
		_ = tty.Close()
		reader.Wait()
		_ = master.Close()
	})
	return terminal
}

func (term *Terminal) collectOutput() {
	buf := make([]byte, 4096)
	for {
		n, err := term.master.Read(buf)
		if err != nil {
			return
		}
		term.mu.Lock()
		term.unread += string(buf[:n])
		term.mu.Unlock()
	}
}

// Type sends keys as if the user had typed them.
func (term *Terminal) Type(keys string) { assert.Must(term.master.WriteString(keys))(term.t) }

// WaitFor waits until text is printed. It returns the output since the previous call, up to and including text.
func (term *Terminal) WaitFor(text string) (output string) {
	term.t.Helper()
	assert.Eventually(term.t, text, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		before, after, found := strings.Cut(term.unread, text)
		if found {
			output, term.unread = before+text, after
		}
		return found
	})
	return output
}
