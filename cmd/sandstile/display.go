package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
)

// A display is where a sandbox's command prints: the user's terminal, or plain streams.
type display struct {
	terminal atomic.Pointer[terminal.Terminal] // nil unless the command has it
	printed  atomic.Bool
	noInput  bool
}

func (d *display) run(cmd *exec.Cmd, onTerminal bool) error {
	if !onTerminal {
		if !d.noInput && !isTerminal(os.Stdin) { // which the call, in a process group of its own, may not read
			cmd.Stdin = os.Stdin
		}
		cmd.Stdout, cmd.Stderr = d.watched(os.Stdout), d.watched(os.Stderr)
		cmd.WaitDelay = 0 // a slow reader still gets all
		return cmd.Run()
	}
	t, err := terminal.Open(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	d.terminal.Store(t)
	err = t.Run(cmd)
	d.terminal.Store(nil)
	return errors.Join(err, t.Close())
}

func (d *display) watched(file *os.File) io.Writer {
	if isTerminal(file) {
		return watchedWriter{terminal.Filter(file), &d.printed}
	}
	return watchedWriter{file, &d.printed}
}

type watchedWriter struct {
	to      io.Writer
	printed *atomic.Bool
}

func (w watchedWriter) Write(p []byte) (int, error) {
	w.printed.Store(true)
	return w.to.Write(p)
}

func (d *display) pulse() (p api.Heartbeat) {
	if t := d.terminal.Load(); t != nil {
		p.Input, p.Output = t.Activity()
	}
	p.Output = d.printed.Swap(false) || p.Output
	return p
}

func (d *display) say(line string) {
	if t := d.terminal.Load(); t != nil {
		t.Say(line)
	} else {
		say("%s", line)
	}
}

// show reports whether there is a title to put notice in.
func (d *display) show(notice string, ring bool) bool {
	t := d.terminal.Load()
	if t != nil && notice != "" {
		notice = "Sandstile: " + notice
	}
	if t != nil {
		t.Show(notice, ring)
	}
	return t != nil
}
