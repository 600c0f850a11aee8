package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/client"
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
