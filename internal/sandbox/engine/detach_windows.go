package engine

import (
	"os/exec"
	"syscall"
)

// detach starts cmd in a process group of its own, so that Ctrl-C on the terminal does not
// interrupt it. The command may be the one that stores a sandbox's changes.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
