//go:build unix

package main

import (
	"fmt"
	"syscall"
)

// become leaves no process of ours between the command and its signals.
func become(program string, args, env []string) error {
	return fmt.Errorf("%s: %w", program, syscall.Exec(program, args, env))
}
