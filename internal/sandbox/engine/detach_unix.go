//go:build unix

package engine

import (
	"os/exec"
	"syscall"
)

// detach keeps a terminal's Ctrl-C from a call, which may be the one that stores changes.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
