//go:build unix

package notify

import (
	"os/exec"
	"syscall"
)

// killGroupOnCancel gives cmd its own process group, so that cancelling it also kills its children.
func killGroupOnCancel(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
