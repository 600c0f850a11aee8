//go:build unix

package notify

import (
	"os/exec"
	"syscall"
)

// killAsGroup stops a script's children with it.
func killAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
