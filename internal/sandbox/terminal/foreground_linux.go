package terminal

import (
	"bytes"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lateStop is how long after a program has stopped the others of its job may still do so. One
// such as a pager restores the terminal first.
const lateStop = 5 * time.Second

// Foreground runs command as a shell would run a job, and answers each stop as if with fg. Its
// process must lead the session of the terminal on its stdin, as the command of [Serve] does.
//
// A program cannot be that leader itself: the kernel drops the SIGTSTP of a job with no shell above
// it, and Claude Code then waits for a SIGCONT for ever. A shell as the command has jobs of its own,
// which stay stopped as usual.
func Foreground(command []string) (exitCode int, err error) {
	changed, hungUp := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGCHLD)
	signal.Notify(hungUp, syscall.SIGHUP)
	cmd := exec.Command(command[0], command[1:]...) //nolint:noctx // it is hung up
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Ctty: syscall.Stdin}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	signal.Ignore(syscall.SIGTTOU) // to hand the terminal over from the background; only now, or the job would inherit that
	job := cmd.Process.Pid

	var stoppedAt time.Time
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(job, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		switch {
		case err != nil:
			return 0, err
		case pid == job && !status.Stopped():
			return exitCodeOf(status), nil
		case pid == job:
			stoppedAt = time.Now()
			bringBack(job)
		}
		var look <-chan time.Time
		if time.Since(stoppedAt) < lateStop {
			look = time.After(tick)
		}
		select {
		case <-changed:
		case <-hungUp:
			_ = cmd.Process.Signal(syscall.SIGHUP) // it may have just exited
		case <-look:
			if hasStoppedProcess(job) {
				bringBack(job)
			}
		}
	}
}

// bringBack fails only if the job or the terminal has gone.
func bringBack(job int) {
	_ = unix.IoctlSetPointerInt(syscall.Stdin, unix.TIOCSPGRP, job)
	_ = syscall.Kill(-job, syscall.SIGCONT)
}

// hasStoppedProcess reads /proc, since only a process's parent is told that it has stopped.
func hasStoppedProcess(job int) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		stat, _ := os.ReadFile(file) // the process may have gone
		// After its name come its state, its parent and its group.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 2 && string(fields[0]) == "T" && string(fields[2]) == strconv.Itoa(job) {
			return true
		}
	}
	return false
}
