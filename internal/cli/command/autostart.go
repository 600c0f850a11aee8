package command

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/server/state"
)

const (
	startPollInterval = 20 * time.Millisecond
	// startTimeout leaves time for a credential's command to ask for a password.
	startTimeout = time.Minute
)

// Detached returns a command that runs this program again, in a process that outlives both ctx and the terminal.
func (e *Env) Detached(ctx context.Context, args ...string) (*exec.Cmd, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), executable, args...)
	cmd.Env = append([]string{}, e.Environ...) // A nil Env would mean this process's variables.
	cmd.SysProcAttr = detachedProcAttr()
	return cmd, nil
}

// startServer runs "sandstile serve" in the background, and waits until it is ready.
func (e *Env) startServer(ctx context.Context, folder state.Folder) error {
	server, err := e.Detached(ctx, "serve", "--state", string(folder))
	if err != nil {
		return err
	}
	log, err := folder.OpenLog()
	if err != nil {
		return err
	}
	defer log.Close()
	server.Dir, server.Stdout, server.Stderr = string(folder), log, log
	server.Env = append(server.Env, NoErrorPrefixVariable+"=1", "PWD="+server.Dir) // Package exec updates PWD only when Env is nil.
	if err := server.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- server.Wait() }()

	timeout := time.After(startTimeout)
	for {
		if serving, err := folder.RunningServer(); err == nil {
			e.Messagef("Started serve in the background, as process %d. `sandstile stop` stops it, and its log is %s.", serving.PID, log.Name())
			return nil
		}
		select {
		case <-time.After(startPollInterval):
		case <-exited:
			if folder.CheckUnlocked() == nil {
				output, _ := os.ReadFile(log.Name())
				return fmt.Errorf("serve did not start: %s", bytes.TrimSpace(output))
			}
			// The folder is locked, so another command has just started a server. The loop waits for that one.
		case <-timeout:
			return fmt.Errorf("serve is not ready after %s: see %s", startTimeout, log.Name())
		case <-ctx.Done():
			return console.ErrInterrupted
		}
	}
}
