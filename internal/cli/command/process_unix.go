//go:build unix

package command

import (
	"fmt"
	"syscall"
)

func detachedProcAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// Exec replaces this process with a program, so that nothing stands between that program and its
// signals. It returns only if it fails.
func (e *Env) Exec(program string, args, environ []string) error {
	return fmt.Errorf("%s: %w", program, syscall.Exec(program, args, environ))
}
