// Package terminal joins the user's terminal to a pty inside a container, over a
// command's plain stdin and stdout. A [Terminal] is the host's end, and [Serve] the other.
//
// The program's output is untrusted. What draws a screen passes, and whatever
// would reach the computer behind the screen is dropped.
package terminal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// tick is how soon a new size or the end of a run is noticed. The size is
// polled because Windows has no signal for it.
const tick = 100 * time.Millisecond

// A Terminal is the user's, in raw mode. Its methods may be called while Run runs.
type Terminal struct {
	in, out       *os.File
	screen        *screen
	close         func() error
	input, output atomic.Bool
}

// Open puts the terminal in raw mode and saves its title.
func Open(in, out *os.File) (*Terminal, error) {
	if !term.IsTerminal(int(in.Fd())) || !term.IsTerminal(int(out.Fd())) {
		return nil, errors.New("the input and the output must both be a terminal")
	}
	before, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return nil, fmt.Errorf("the terminal has no raw mode: %w", err)
	}
	restoreOutput, err := enableSequences(out)
	if err != nil {
		return nil, errors.Join(err, term.Restore(int(in.Fd()), before))
	}
	t := &Terminal{in: in, out: out, screen: &screen{out: out}}
	t.close = sync.OnceValue(func() error {
		return errors.Join(t.screen.restore(), restoreOutput(), term.Restore(int(in.Fd()), before))
	})
	if _, err := out.WriteString(pushTitle); err != nil {
		return nil, errors.Join(err, t.close())
	}
	return t, nil
}

// Run runs cmd, which must hand its stdin and stdout to [Serve]. It returns as
// cmd.Run does, and reads no key after that.
func (t *Terminal) Run(cmd *exec.Cmd) error {
	frames, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, stderr := t.screen.stream(), t.screen.stream()
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		t.output.Store(true)
		return stdout.Write(p)
	})
	cmd.Stderr = writerFunc(func(p []byte) (int, error) { // no pty has added the returns
		_, err := stderr.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
		return len(p), err
	})
	if err := cmd.Start(); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stop()
	first := t.size()
	_ = writeFrame(frames, first.frame()) // Wait says why a command is gone
	sending.Go(func() { t.sendSizes(ctx, frames, first) })
	sending.Go(func() {
		t.sendKeys(ctx, frames)
		_ = frames.Close() // a terminal that is gone hangs the program up
	})
	return cmd.Wait()
}

func (t *Terminal) size() size {
	columns, rows, err := term.GetSize(int(t.out.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		return size{columns: 80, rows: 24}
	}
	return size{columns: uint16(columns), rows: uint16(rows)}
}

func (t *Terminal) sendSizes(ctx context.Context, frames io.Writer, sent size) {
	for ticks := time.Tick(tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if now := t.size(); now != sent {
			sent = now
			_ = writeFrame(frames, now.frame())
		}
	}
}

func (t *Terminal) sendKeys(ctx context.Context, frames io.Writer) {
	var keys keyFinder
	for buf := make([]byte, maxPayload); ctx.Err() == nil; {
		n, err := readInput(ctx, t.in, buf)
		if err != nil {
			return
		}
		if n == 0 && keys.pause() || keys.find(buf[:n]) {
			t.input.Store(true)
		}
		if n > 0 && writeFrame(frames, frame{keysFrame, buf[:n]}) != nil {
			return
		}
	}
}

// Activity reports what has happened since the last call. Input is a person's
// keys, and not what a terminal sends by itself, which the program could provoke.
func (t *Terminal) Activity() (input, output bool) {
	return t.input.Swap(false), t.output.Swap(false)
}

// Show puts a notice in the title, which the program cannot change until Show
// is called with "".
func (t *Terminal) Show(notice string, ring bool) { t.screen.show(notice, ring) }

// Say prints a line between the program's output.
func (t *Terminal) Say(line string) { t.screen.say(line) }

// Close restores the terminal's modes and title, however the program left them.
func (t *Terminal) Close() error { return t.close() }

// Filter returns a writer that passes to w only what a Terminal would.
func Filter(w io.Writer) io.Writer { return (&screen{out: w}).stream() }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
