//go:build unix

package console_test

import (
	"context"
	"errors"
	"testing"

	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/console/consoletest"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestConfirmReadsOneLineAndAcceptsOnlyYes(t *testing.T) {
	terminal := consoletest.NewTerminal(t)
	terminal.Type("y\n YES \n\nn\nyep\ny\x04\x04next\n")
	for i, want := range []bool{true, true, false, false, false, false} {
		if got, err := terminal.Confirm(t.Context(), "Really?"); got != want || err != nil {
			t.Errorf("answer %d: got %v, %v", i, got, err)
		}
	}
	if rest, err := terminal.Ask(t.Context(), "And?"); rest != "next" {
		t.Errorf("the next reader got %q, %v", rest, err)
	}
}

func TestInterruptEndsQuestion(t *testing.T) {
	terminal := consoletest.NewTerminal(t)
	ctx, interrupt := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		_, err := terminal.Confirm(ctx, "Really?")
		done <- err
	}()
	terminal.WaitFor("Really? [y/N] ")
	interrupt()
	if err := assert.Receive(t, "the end of the question", done); !errors.Is(err, console.ErrInterrupted) {
		t.Errorf("got %v", err)
	}
}
