//go:build !unix

package notify

import "os/exec"

// killAsGroup does nothing where there are no process groups.
func killAsGroup(*exec.Cmd) {}
