package terminal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// maxQueued frames wait for a program that does not read, so that a resize or
// the end of the input is still noticed behind them.
const maxQueued = 1024

// Serve runs cmd on a new pty, which gets its keys and size from the frames of
// [Terminal.Run]. The end of in hangs it up. The exit code is 128+n after signal n.
//
// It returns once cmd has exited, even if a child keeps the pty. A read of in may
// still be waiting then, since nothing can interrupt it.
func Serve(in io.Reader, out io.Writer, cmd *exec.Cmd) (exitCode int, err error) {
	first, err := readFrame(in)
	if err == nil && first.kind != sizeFrame {
		err = errNoFrame
	}
	if err != nil {
		return 0, fmt.Errorf("no size came for the terminal: %w", err)
	}
	p, err := openPTY(first.size())
	if err != nil {
		return 0, fmt.Errorf("the sandbox cannot make a terminal: %w", err)
	}
	// Held to the end, so that reads do not fail while the program has it closed.
	defer p.slave.Close()
	var copying sync.WaitGroup
	defer copying.Wait()
	defer p.hangUp()

	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.slave, p.slave, p.slave
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	catchIgnoredSignals()
	if err := cmd.Start(); err != nil {
		return 0, err
	}

	keys, shown := make(chan []byte, maxQueued), make(chan struct{})
	go receive(in, p, keys, shown)
	copying.Go(func() { p.typeIn(keys, shown) })
	copying.Go(func() {
		defer close(shown)
		defer p.hangUp()
		if _, err := io.Copy(out, p.master); errors.Is(err, os.ErrDeadlineExceeded) {
			p.drain(out)
		}
	})
	err = cmd.Wait()
	_ = p.master.SetReadDeadline(time.Now())
	<-shown

	if cmd.ProcessState == nil {
		return 0, err
	}
	return exitCodeOf(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func exitCodeOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// catchIgnoredSignals makes a hang-up and Ctrl-C work under a parent such as nohup.
// A child inherits an ignored signal, but not a caught one. This process still drops them.
func catchIgnoredSignals() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

func receive(in io.Reader, p pty, keys chan<- []byte, done <-chan struct{}) {
	defer p.hangUp()
	for {
		f, err := readFrame(in)
		switch {
		case err != nil:
			return
		case f.kind == sizeFrame:
			_ = p.resize(f.size()) // it fails only once hung up
		default:
			select {
			case keys <- f.payload:
			case <-done:
				return
			}
		}
	}
}
