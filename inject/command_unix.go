//go:build unix

package inject

import (
	"os/exec"
	"syscall"
)

// cancelChildrenToo gives cmd a process group of its own to kill, so that a
// script which hangs leaves nothing behind.
func cancelChildrenToo(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
