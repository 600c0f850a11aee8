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

// lateStopWindow is how long after a program stops the other processes of its job may still stop. A
// pager, for example, restores the terminal first.
const lateStopWindow = 5 * time.Second

// Foreground runs command as a shell runs a foreground job, and continues it whenever it stops, as fg
// would. The calling process must be the session leader of the terminal on its stdin, as a command
// that [Serve] starts is.
//
// The program cannot be the session leader itself: the kernel discards SIGTSTP for an orphaned process
// group, and Claude Code then waits forever for SIGCONT. If the command is a shell, its own jobs stay
// stopped as usual.
func Foreground(command []string) (exitCode int, err error) {
	changed, hungUp := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGCHLD)
	signal.Notify(hungUp, syscall.SIGHUP)
	cmd := exec.Command(command[0], command[1:]...) //nolint:noctx // SIGHUP ends it.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Ctty: syscall.Stdin}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	// Ignoring SIGTTOU lets this process hand over the terminal from the background. It must come
	// after Start, or the job would inherit it.
	signal.Ignore(syscall.SIGTTOU)
	job := cmd.Process.Pid

	var stoppedAt time.Time
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(job, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		switch {
		case err != nil:
			return 0, err
		case pid == job && !status.Stopped():
			return shellExitCode(status), nil
		case pid == job:
			stoppedAt = time.Now()
			continueInForeground(job)
		}
		var poll <-chan time.Time
		if time.Since(stoppedAt) < lateStopWindow {
			poll = time.After(pollInterval)
		}
		select {
		case <-changed:
		case <-hungUp:
			// Signal fails only if the job has just exited.
			_ = cmd.Process.Signal(syscall.SIGHUP)
		case <-poll:
			if hasStoppedProcess(job) {
				continueInForeground(job)
			}
		}
	}
}

// continueInForeground gives the terminal to a process group and continues it. The calls fail only if
// the group or the terminal is gone.
func continueInForeground(job int) {
	_ = unix.IoctlSetPointerInt(syscall.Stdin, unix.TIOCSPGRP, job)
	_ = syscall.Kill(-job, syscall.SIGCONT)
}

// hasStoppedProcess reports whether any process in the group is stopped. It reads /proc, because only
// a process's parent is notified of a stop.
func hasStoppedProcess(job int) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is valid.
	for _, file := range files {
		stat, _ := os.ReadFile(file) // The process may have exited.
		// The fields after the name in parentheses are the state, the parent and the process group.
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) > 2 && string(fields[0]) == "T" && string(fields[2]) == strconv.Itoa(job) {
			return true
		}
	}
	return false
}
