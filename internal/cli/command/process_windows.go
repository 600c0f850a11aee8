package command

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

func detachedProcAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}

// Exec runs a program and returns its [ExitCode], because Windows cannot replace a process.
func (e *Env) Exec(program string, args, environ []string) error {
	cmd := &exec.Cmd{Path: program, Args: args, Env: environ, Stdin: e.In, Stdout: e.Out, Stderr: e.Err}
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return err
	}
	return ExitCode(cmd.ProcessState.ExitCode())
}
