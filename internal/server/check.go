package server

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/config"
)

// CheckConfig reads the files that a configuration names, without starting a server. It is stricter than a
// start in one way: it fails if a credential's file gives no token. It runs no command of the configuration.
// A missing program or variable is only a warning, since the server may run in another environment. So is a
// cloud that gives no token.
func CheckConfig(ctx context.Context, c config.Config) (warnings []string, err error) {
	if _, err := readConfiguredToken(c); err != nil {
		return nil, err
	}
	proxyURL, err := readProxyURL(c)
	if err != nil {
		return nil, err
	}
	var credentials []*inject.Credential
	for _, definition := range c.Credentials {
		if renew := definition.Source.Renew; len(renew) > 0 {
			if _, err := exec.LookPath(renew[0]); err != nil {
				warnings = append(warnings, fmt.Sprintf("in this shell, credential %q: the program %+q of renew is not found", definition.Name, renew[0]))
			}
			definition.Source.Renew = nil
		}
		if definition.Source.Env != "" || len(definition.Source.Command) > 0 {
			if err := checkCommandOrVariable(ctx, definition); err != nil {
				warnings = append(warnings, fmt.Sprintf("in this shell, %v", err))
			}
			continue
		}
		credential, err := inject.Open(definition)
		if err != nil {
			return nil, err
		}
		defer credential.Close()
		credentials = append(credentials, credential)
	}
	if command := c.NotifyCommand; len(command) > 0 {
		if _, err := exec.LookPath(command[0]); err != nil {
			warnings = append(warnings, fmt.Sprintf("in this shell, the program %+q of notify.command is not found", command[0]))
		}
	}
	_, roots, err := readUpstreamRoots(c)
	for _, credential := range credentials {
		credential.SetTransport(newTokenTransport(proxyURL, c.NoProxy, roots))
	}
	for i, status := range readSources(ctx, credentials) {
		problem := fmt.Errorf("credential %q: %s", credentials[i].Name(), status.Detail)
		switch {
		case status.Health != inject.Healthy && credentials[i].FetchesTokens():
			warnings = append(warnings, fmt.Sprintf("in this shell, %v", problem))
		case status.Health == inject.Failed:
			err = errors.Join(err, problem)
		}
	}
	return slices.Concat(c.Warnings, warnings), err
}

// checkCommandOrVariable checks that a credential's program exists, or that its variable has a token.
func checkCommandOrVariable(ctx context.Context, definition inject.Definition) error {
	if command := definition.Source.Command; len(command) > 0 {
		if _, err := exec.LookPath(command[0]); err != nil {
			return fmt.Errorf("credential %q: %s is not found", definition.Name, definition.Source)
		}
		return nil
	}
	credential, err := inject.Load(ctx, definition)
	if err != nil {
		return err
	}
	credential.Close()
	return nil
}
