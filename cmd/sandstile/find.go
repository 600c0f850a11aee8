package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/state"
)

const (
	stateFlag     = "state"
	stateVariable = "SANDSTILE_STATE"
)

func stateFolder(cmd *cobra.Command) (state.Folder, error) {
	path, err := expandHome(cmp.Or(cmd.Flag(stateFlag).Value.String(), os.Getenv(stateVariable)))
	if err != nil {
		return "", err
	}
	return state.Locate(path)
}

// withServe is action for a command that talks to a running serve.
func withServe(work func(ctx context.Context, serve *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return withServeFrom(findServe, work)
}

func withServeFrom(find func(*cobra.Command) (*client.Client, error), work func(context.Context, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return action(func(cmd *cobra.Command, args []string) error {
		serve, err := find(cmd)
		if err != nil {
			return err
		}
		defer serve.Close()
		return work(cmd.Context(), serve, args)
	})
}

func servesElsewhere(cmd *cobra.Command) bool {
	return os.Getenv(environment.AdminURLVariable) != "" && !cmd.Flag(stateFlag).Changed
}

// findServe goes by --state, then by the admin variables, then by the state
// folder that is in effect.
func findServe(cmd *cobra.Command) (*client.Client, error) {
	url, token := os.Getenv(environment.AdminURLVariable), os.Getenv(environment.AdminTokenVariable)
	if servesElsewhere(cmd) {
		if token == "" { // the folder's token is not for another server
			return nil, fmt.Errorf("%s is set, so set %s too", environment.AdminURLVariable, environment.AdminTokenVariable)
		}
		return client.New(url, token)
	}

	folder, err := stateFolder(cmd)
	if err != nil {
		return nil, err
	}
	_ = folder.Scratch().Sweep() // serve's next start reports what cannot be removed
	serving, err := folder.Serving()
	if errors.Is(err, state.ErrNotServing) {
		return nil, fmt.Errorf("%w: start `sandstile serve`, or name its folder with --state", err)
	} else if err != nil {
		return nil, err
	}
	if token = serving.Token; token == "" { // a serve from before an upgrade, which has yet to be stopped
		if token, err = state.ReadToken(serving.TokenFile); err != nil {
			return nil, err
		}
	}
	client, err := client.New(serving.AdminURL, token)
	if err != nil {
		return nil, err
	}
	client.Renew = func() string { // after a restart, or a reload with another admin token
		if now, err := folder.Serving(); err == nil && now.AdminURL == serving.AdminURL {
			return now.Token
		}
		return ""
	}
	return client, nil
}
