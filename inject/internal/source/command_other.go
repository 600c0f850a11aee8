//go:build !unix

package source

import "os/exec"

// killProcessGroupOnCancel does nothing on systems without process groups.
func killProcessGroupOnCancel(*exec.Cmd) {}
