// Package terminal connects the user's terminal to a pty inside a container, over a command's ordinary
// stdin and stdout. [Terminal] is the end on the host, and [Serve] is the end in the container. Start
// reading at those two.
//
// The program's output is untrusted. Sequences that draw on the screen pass, and those that could
// affect the user's computer, such as writing to the clipboard, are dropped. The list of what passes
// is in allowlist.go.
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

// pollInterval is how soon a new window size or the end of a run is noticed. The size is polled
// because Windows has no signal for it.
const pollInterval = 100 * time.Millisecond

// A Terminal is the user's terminal in raw mode. Its other methods may be called concurrently with
// Run.
type Terminal struct {
	in, out             *os.File
	screen              *screen
	close               func() error
	sawInput, sawOutput atomic.Bool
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
	restoreOutput, err := enableEscapeSequences(out)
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

// Run runs cmd, which must pass its stdin and stdout to [Serve]. It returns what cmd.Run would, and
// reads no more keys after it has returned.
func (t *Terminal) Run(cmd *exec.Cmd) error {
	frames, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, stderr := t.screen.newWriter(), t.screen.newWriter()
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		t.sawOutput.Store(true)
		return stdout.Write(p)
	})
	// Stderr does not pass through the pty, so the carriage returns must be added here.
	cmd.Stderr = writerFunc(func(p []byte) (int, error) {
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
	// If the command has already exited, Wait reports why.
	_ = writeFrame(frames, first.frame())
	sending.Go(func() { t.sendSizes(ctx, frames, first) })
	sending.Go(func() {
		t.sendKeys(ctx, frames)
		// If the user's terminal is gone, closing the pipe hangs up the program.
		_ = frames.Close()
	})
	return cmd.Wait()
}

// size returns the terminal's size, or 80 by 24 if that is unknown.
func (t *Terminal) size() windowSize {
	columns, rows, err := term.GetSize(int(t.out.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		return windowSize{columns: 80, rows: 24}
	}
	return windowSize{columns: uint16(columns), rows: uint16(rows)}
}

func (t *Terminal) sendSizes(ctx context.Context, frames io.Writer, sent windowSize) {
	for ticks := time.Tick(pollInterval); ; {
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
	var keys keyDetector
	for buf := make([]byte, maxPayload); ctx.Err() == nil; {
		n, err := readInput(ctx, t.in, buf)
		if err != nil {
			return
		}
		if n == 0 && keys.flush() || keys.feed(buf[:n]) {
			t.sawInput.Store(true)
		}
		if n > 0 && writeFrame(frames, frame{keysFrame, buf[:n]}) != nil {
			return
		}
	}
}

// Activity reports whether there was input or output since the last call. Only a person's key presses
// count as input. Replies from the terminal do not, because the program could provoke them.
func (t *Terminal) Activity() (input, output bool) {
	return t.sawInput.Swap(false), t.sawOutput.Swap(false)
}

// SetNotice puts a notice in the window's title, and rings the bell if ring is set. The program cannot
// change the title until the notice is cleared with "".
func (t *Terminal) SetNotice(notice string, ring bool) { t.screen.setNotice(notice, ring) }

// PrintLine prints a line of Sandstile's own between the program's output.
func (t *Terminal) PrintLine(line string) { t.screen.printLine(line) }

// Close restores the terminal's modes and title, in whatever state the program left them.
func (t *Terminal) Close() error { return t.close() }

// Filter returns a writer that passes to w only the output that a [Terminal] would allow.
func Filter(w io.Writer) io.Writer { return (&screen{out: w}).newWriter() }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// RunHeadless runs cmd on a pty that gets no input and whose output is discarded. It returns when cmd
// exits. Closing hangUp hangs up the pty.
func RunHeadless(cmd *exec.Cmd, hangUp <-chan struct{}) (exitCode int, err error) {
	var first bytes.Buffer
	// Writing to a buffer cannot fail.
	_ = writeFrame(&first, windowSize{columns: 120, rows: 40}.frame())
	return Serve(io.MultiReader(&first, blockingReader(hangUp)), io.Discard, cmd)
}

// A blockingReader blocks until its channel is closed, and then reports the end of the file.
type blockingReader <-chan struct{}

func (r blockingReader) Read([]byte) (int, error) {
	<-r
	return 0, io.EOF
}
