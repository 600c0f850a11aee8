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

// maxQueuedFrames is how many key frames can wait for a program that is not reading. The queue lets
// Serve still notice a resize or the end of the input behind them.
const maxQueuedFrames = 1024

// Serve runs cmd on a new pty inside the container. It reads keys and window sizes from in, as
// [Terminal.Run] frames them, and copies the program's output to out. When in ends, the pty is hung
// up. If signal n kills the program, the exit code is 128+n.
//
// Serve returns once cmd has exited, even if a child still has the pty open. A read from in may still
// be in progress then, because nothing can interrupt it.
func Serve(in io.Reader, out io.Writer, cmd *exec.Cmd) (exitCode int, err error) {
	first, err := readFrame(in)
	if err == nil && first.kind != sizeFrame {
		err = errBadFrame
	}
	if err != nil {
		return 0, fmt.Errorf("no size came for the terminal: %w", err)
	}
	p, err := openPTY(first.size())
	if err != nil {
		return 0, fmt.Errorf("the sandbox cannot make a terminal: %w", err)
	}
	// The slave stays open here, so that reads from the master do not fail while the program has
	// closed its end.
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

	keys, outputDone := make(chan []byte, maxQueuedFrames), make(chan struct{})
	go receiveFrames(in, p, keys, outputDone)
	copying.Go(func() { p.writeKeys(keys, outputDone) })
	copying.Go(func() {
		defer close(outputDone)
		defer p.hangUp()
		if _, err := io.Copy(out, p.master); errors.Is(err, os.ErrDeadlineExceeded) {
			p.drain(out)
		}
	})
	err = cmd.Wait()
	_ = p.master.SetReadDeadline(time.Now())
	<-outputDone

	if cmd.ProcessState == nil {
		return 0, err
	}
	return shellExitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func shellExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// catchIgnoredSignals makes hang-ups and Ctrl-C work under a parent such as nohup. A child inherits an
// ignored signal, but gets the default action for a caught one. This process still discards the
// signals.
func catchIgnoredSignals() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// receiveFrames applies size frames and queues key frames. It hangs up the pty when in ends.
func receiveFrames(in io.Reader, p pty, keys chan<- []byte, done <-chan struct{}) {
	defer p.hangUp()
	for {
		f, err := readFrame(in)
		switch {
		case err != nil:
			return
		case f.kind == sizeFrame:
			// Resizing fails only after a hang-up.
			_ = p.resize(f.size())
		default:
			select {
			case keys <- f.payload:
			case <-done:
				return
			}
		}
	}
}
