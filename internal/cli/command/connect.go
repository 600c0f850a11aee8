package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/server/state"
)

// A clientFunc is the work of a command that calls the admin API.
type clientFunc func(ctx context.Context, admin *client.Client, args []string) error

// WithClient is like [Action], for a command that needs a server to be running.
func (e *Env) WithClient(work clientFunc) RunFunc { return WithClientFrom(e.Connect, work) }

// WithClientFrom is like [Action], for a command that gets its client from connect.
func WithClientFrom(connect func(context.Context) (*client.Client, error), work clientFunc) RunFunc {
	return Action(func(ctx context.Context, args []string) error {
		admin, err := connect(ctx)
		if err != nil {
			return err
		}
		defer admin.Close()
		return work(ctx, admin, args)
	})
}

// UsesRemoteServer reports whether the server is named by its URL and not by a state folder. The
// --state flag takes precedence over the URL's variable, which takes precedence over [StateVariable].
func (e *Env) UsesRemoteServer() bool {
	return e.Getenv(environment.AdminURLVariable) != "" && e.stateFlag == nil
}

// Connect returns a client for the running server, whether that is local or remote. The caller closes it.
func (e *Env) Connect(context.Context) (*client.Client, error) {
	if e.UsesRemoteServer() {
		token := e.Getenv(environment.AdminTokenVariable)
		if token == "" { // The state folder's token must not be sent to another server.
			return nil, fmt.Errorf("%s is set, so set %s too", environment.AdminURLVariable, environment.AdminTokenVariable)
		}
		return client.New(e.Getenv(environment.AdminURLVariable), token)
	}
	folder, err := e.StateFolder()
	if err != nil {
		return nil, err
	}
	return connectToFolder(folder)
}

// ConnectOrStart is like [Env.Connect], but starts a local server in the background if none is running.
func (e *Env) ConnectOrStart(ctx context.Context) (*client.Client, error) {
	if e.UsesRemoteServer() {
		return e.Connect(ctx)
	}
	return e.ConnectOrStartLocal(ctx)
}

// ConnectOrStartLocal is like [Env.ConnectOrStart], for a command that cannot work with a remote server.
func (e *Env) ConnectOrStartLocal(ctx context.Context) (*client.Client, error) {
	if e.UsesRemoteServer() {
		return nil, fmt.Errorf("a sandbox needs the serve of its own machine: unset %s, or give --state", environment.AdminURLVariable)
	}
	folder, err := e.StateFolder()
	if err != nil {
		return nil, err
	}
	if _, err := folder.RunningServer(); errors.Is(err, state.ErrNotServing) {
		if err := e.startServer(ctx, folder); err != nil {
			return nil, err
		}
	}
	return connectToFolder(folder)
}

func connectToFolder(folder state.Folder) (*client.Client, error) {
	_ = folder.Scratch().RemoveStale() // The server's next start reports what cannot be removed.
	serving, err := folder.RunningServer()
	if errors.Is(err, state.ErrNotServing) {
		return nil, fmt.Errorf("%w: start `sandstile serve`, or name its folder with --state", err)
	}
	if err != nil {
		return nil, err
	}
	admin, err := client.New(serving.AdminURL, serving.Token)
	if err != nil {
		return nil, err
	}
	// The token changes when the server restarts, or reloads with another admin token.
	admin.RenewToken = func() string {
		current, err := folder.RunningServer()
		if err != nil || current.AdminURL != serving.AdminURL {
			return ""
		}
		return current.Token
	}
	return admin, nil
}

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
