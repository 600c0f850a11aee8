//go:build e2e && linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// nobody is the user and group ID under which every proxy runs.
const nobody = 65534

// A home is a temporary folder that belongs to the proxy's user.
type home string

func newHome() (home, error) {
	folder, err := os.MkdirTemp("", "home")
	if err != nil {
		return "", err
	}
	return home(folder), os.Chown(folder, nobody, nobody)
}

func (h home) path(name string) string { return filepath.Join(string(h), name) }

func (h home) write(name string, content []byte) error {
	return errors.Join(os.WriteFile(h.path(name), content, 0o600), os.Chown(h.path(name), nobody, nobody))
}

// command returns a command that runs in the home as nobody, in a process group of its own and with
// only HOME in its environment.
func (h home) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Args[0] = cmd.Path // Squid starts its workers by this name.
	cmd.Dir, cmd.Env = string(h), []string{"HOME=" + string(h)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

// copyForProxyUser copies a program to a place where the proxies' user can run it, and returns the path.
func copyForProxyUser(path string) (string, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	copied := filepath.Join(os.TempDir(), "measured")
	return copied, os.WriteFile(copied, program, 0o755)
}

// combinedOutput runs a command and returns its output. After a failure, the error has the output.
func combinedOutput(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd.Args[0], err, out)
	}
	return string(out), nil
}

// killProcessTree kills a process and its descendants, and waits until they have exited.
func killProcessTree(cmd *exec.Cmd) error {
	members, err := processTree(cmd.Process.Pid)
	for _, member := range members {
		_ = syscall.Kill(member.pid, syscall.SIGKILL) // A helper may already have exited with its parent.
	}
	_ = cmd.Wait() // The error only reports the signal.
	// A worker holds the proxy's port until it has ended.
	for _, member := range members {
		err = errors.Join(err, poll(time.Millisecond, func() (bool, error) {
			if _, running := readProcess(strconv.Itoa(member.pid)); running {
				return false, fmt.Errorf("process %d does not end", member.pid)
			}
			return true, nil
		}))
	}
	return err
}
