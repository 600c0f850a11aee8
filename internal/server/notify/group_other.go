//go:build !unix

package notify

import "os/exec"

// killGroupOnCancel does nothing on systems without process groups.
func killGroupOnCancel(*exec.Cmd) {}
