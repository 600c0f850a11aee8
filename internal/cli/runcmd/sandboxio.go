package runcmd

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
)

// noticePrefix sets Sandstile's own notices apart from what the sandbox's command prints.
const noticePrefix = "Sandstile: "

// A sandboxIO connects a sandbox's command to the user's terminal or streams. While the command
// runs, another goroutine may ask it about activity and show notices through it.
type sandboxIO struct {
	console *console.Console
	noInput bool

	terminal    atomic.Pointer[terminal.Terminal] // nil unless the command is running on the terminal
	pipedOutput atomic.Bool                       // whether runWithPipes has seen output since the last takeActivity
}

// runOnTerminal hands the user's terminal to cmd until it exits.
func (s *sandboxIO) runOnTerminal(cmd *exec.Cmd) error {
	in, inIsFile := s.console.In.(*os.File)
	out, outIsFile := s.console.Out.(*os.File)
	if !inIsFile || !outIsFile {
		return errors.New("stdin or stdout is not a terminal")
	}
	t, err := terminal.Open(in, out)
	if err != nil {
		return err
	}
	s.terminal.Store(t)
	err = t.Run(cmd)
	s.terminal.Store(nil)
	return errors.Join(err, t.Close())
}

// runWithPipes runs cmd without a terminal of its own.
func (s *sandboxIO) runWithPipes(cmd *exec.Cmd) error {
	c := s.console
	// The engine's client runs in its own process group, so it is not allowed to read from a terminal.
	if !s.noInput && !c.InIsTerminal {
		cmd.Stdin = c.In
	}
	cmd.Stdout = s.outputTo(c.Out, c.OutIsTerminal)
	cmd.Stderr = s.outputTo(c.Err, c.ErrIsTerminal)
	cmd.WaitDelay = 0 // Without a limit, even a slow reader gets all the output.
	return cmd.Run()
}

// outputTo returns a writer that notes activity. For a terminal it also filters escape sequences.
func (s *sandboxIO) outputTo(out io.Writer, isTerminal bool) io.Writer {
	if isTerminal {
		out = terminal.Filter(out)
	}
	return activityWriter{out, &s.pipedOutput}
}

type activityWriter struct {
	out    io.Writer
	active *atomic.Bool
}

func (w activityWriter) Write(p []byte) (int, error) {
	w.active.Store(true)
	return w.out.Write(p)
}

// takeActivity reports whether there has been input or output since the previous call.
func (s *sandboxIO) takeActivity() api.Heartbeat {
	var activity api.Heartbeat
	if t := s.terminal.Load(); t != nil {
		activity.Input, activity.Output = t.Activity()
	}
	activity.Output = s.pipedOutput.Swap(false) || activity.Output
	return activity
}

// notify shows the user one line between the command's output.
func (s *sandboxIO) notify(notice string) {
	if t := s.terminal.Load(); t != nil {
		t.PrintLine(noticePrefix + notice)
	} else {
		s.console.Messagef("%s%s", noticePrefix, notice)
	}
}

// setTitle puts a status in the terminal's title, or removes it if it is empty. It returns false
// if the command is not running on a terminal.
func (s *sandboxIO) setTitle(status string, ringBell bool) bool {
	t := s.terminal.Load()
	if t == nil {
		return false
	}
	if status != "" {
		status = noticePrefix + status
	}
	t.SetNotice(status, ringBell)
	return true
}
