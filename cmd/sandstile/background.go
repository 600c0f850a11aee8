package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/state"
)

const (
	servePause = 20 * time.Millisecond
	// servePatience leaves time for a credential's command to ask for a password.
	servePatience = time.Minute
)

// ensureServe is findServe for a command that needs the serve of this machine, and starts it if need be.
func ensureServe(cmd *cobra.Command) (*client.Client, error) {
	if servesElsewhere(cmd) {
		return nil, fmt.Errorf("a sandbox needs the serve of its own machine: unset %s, or give --state", environment.AdminURLVariable)
	}
	folder, err := stateFolder(cmd)
	if err != nil {
		return nil, err
	}
	if _, err := folder.Serving(); errors.Is(err, state.ErrNotServing) {
		if err := startServe(cmd.Context(), folder); err != nil {
			return nil, err
		}
	}
	return findServe(cmd)
}

// ensureAnyServe is ensureServe for a command that another machine's will do for.
func ensureAnyServe(cmd *cobra.Command) (*client.Client, error) {
	if servesElsewhere(cmd) {
		return findServe(cmd)
	}
	return ensureServe(cmd)
}

func startServe(ctx context.Context, folder state.Folder) error {
	own, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := folder.OpenLog()
	if err != nil {
		return err
	}
	defer log.Close()
	serve := exec.CommandContext(context.WithoutCancel(ctx), own, "serve", "--state", string(folder))
	serve.Dir, serve.Stdout, serve.Stderr, serve.SysProcAttr = string(folder), log, log, ownSession()
	if err := serve.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- serve.Wait() }()

	for deadline := time.After(servePatience); ; {
		if serving, err := folder.Serving(); err == nil {
			say("Started serve in the background, as process %d. `sandstile stop` stops it, and its log is %s.", serving.PID, log.Name())
			return nil
		}
		select {
		case <-time.After(servePause):
		case <-exited:
			if exited = nil; folder.CheckFree() == nil { // or another run has just started one
				said, _ := os.ReadFile(log.Name())
				return fmt.Errorf("serve did not start: %s", strings.TrimPrefix(strings.TrimSpace(string(said)), "sandstile: "))
			}
		case <-deadline:
			return fmt.Errorf("serve is not ready after %s: see %s", servePatience, log.Name())
		case <-ctx.Done():
			return errInterrupted
		}
	}
}
