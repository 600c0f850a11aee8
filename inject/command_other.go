//go:build !unix

package inject

import "os/exec"

// cancelChildrenToo does nothing where there are no process groups.
func cancelChildrenToo(*exec.Cmd) {}
