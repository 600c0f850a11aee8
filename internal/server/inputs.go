package server

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/notify"
	"github.com/sandstile/sandstile/internal/server/roots"
)

// sourcesTimeout is how long a start or a reload waits for all credentials together. It is
// longer than one command may take.
const sourcesTimeout = 35 * time.Second

// inputs are a configuration with the secrets and certificates that it names.
type inputs struct {
	config        config.Config
	credentials   []loadedCredential
	upstreamRoots roots.List
	originRoots   *x509.CertPool // nil: the system's alone
}

type loadedCredential struct {
	*inject.Credential
	definition inject.Definition
	status     inject.Status // when the configuration was read
}

// readInputs keeps those of the loaded credentials whose definition has not changed. A source
// that gives no token is only warned of, since that is how one credential is taken away.
func readInputs(ctx context.Context, c config.Config, loaded []loadedCredential) (in inputs, err error) {
	in.config = c
	if c.UpstreamCAFile != "" {
		if in.upstreamRoots, err = roots.Read(c.UpstreamCAFile); err == nil {
			in.originRoots, err = in.upstreamRoots.WithSystem()
		}
		if err != nil {
			return inputs{}, fmt.Errorf("upstream.ca_file: %w", err)
		}
	}
	for _, definition := range c.Credentials {
		if i := slices.IndexFunc(loaded, func(l loadedCredential) bool { return reflect.DeepEqual(l.definition, definition) }); i >= 0 {
			in.credentials = append(in.credentials, loaded[i])
			continue
		}
		credential, err := inject.Open(definition)
		if err != nil {
			in.closeCredentialsNotIn(inputs{credentials: loaded})
			return inputs{}, err
		}
		in.credentials = append(in.credentials, loadedCredential{Credential: credential, definition: definition})
	}
	for i, status := range readSources(ctx, in.allCredentials()) {
		in.credentials[i].status = status
	}
	if ctx.Err() != nil {
		in.closeCredentialsNotIn(inputs{credentials: loaded})
		return inputs{}, fmt.Errorf("stopped while reading the credentials: %w", context.Cause(ctx))
	}
	return in, nil
}

// readSources reads the files all at once, so that their time limits do not add up. It runs the
// commands in turn, so that a person unlocks a keychain once for all of them.
func readSources(ctx context.Context, credentials []*inject.Credential) []inject.Status {
	ctx, cancel := context.WithTimeout(ctx, sourcesTimeout)
	defer cancel()
	statuses := make([]inject.Status, len(credentials))
	var files sync.WaitGroup
	for i, credential := range credentials {
		if credential.Source().File != "" {
			files.Go(func() { statuses[i] = credential.Status(ctx) })
		}
	}
	for i, credential := range credentials {
		if credential.Source().File == "" {
			statuses[i] = credential.Status(ctx)
		}
	}
	files.Wait()
	return statuses
}

func (in inputs) allCredentials() (all []*inject.Credential) {
	for _, loaded := range in.credentials {
		all = append(all, loaded.Credential)
	}
	return all
}

// notifyCommand gets no credential, since it has no use for one.
func (in inputs) notifyCommand() notify.Command {
	command := notify.Command{Args: in.config.NotifyCommand}
	for _, credential := range in.credentials {
		command.Unset = append(command.Unset, credential.Variables()...)
	}
	return command
}

func (in inputs) closeCredentialsNotIn(other inputs) {
	for _, credential := range in.allCredentials() {
		if !slices.Contains(other.allCredentials(), credential) {
			credential.Close()
		}
	}
}

// credentialWarnings says which credentials did not work when the configuration was read.
func (in inputs) credentialWarnings() (warnings []string) {
	for _, c := range in.credentials {
		if c.status.Health != inject.Healthy {
			warnings = append(warnings, fmt.Sprintf("the credential %s is not healthy (%s): %s", c.Name(), c.status.Health, c.status.Detail))
		}
	}
	return warnings
}

func (d *Daemon) warnOfCredentials(context.Context) error {
	for _, c := range d.inputs.credentials {
		if c.status.Health != inject.Healthy {
			d.options.Logger.Warn("a credential does not work yet",
				zap.String("credential", c.Name()), zap.String("health", string(c.status.Health)), zap.String("detail", c.status.Detail))
		}
	}
	for _, warning := range d.sessions.DefaultWarnings() {
		d.options.Logger.Warn(warning)
	}
	return nil
}

// Check reads the files that c names, and fails for a credential's that gives no token, which a
// start only warns of. It runs no command and needs no variable, since serve may have another
// environment, and only warns of those.
func Check(ctx context.Context, c config.Config) (warnings []string, err error) {
	if _, err := readTokenFile(c); err != nil {
		return nil, err
	}
	var fromFiles []*inject.Credential
	for _, definition := range c.Credentials {
		if definition.Source.File != "" {
			credential, err := inject.Open(definition)
			if err != nil {
				return nil, err
			}
			defer credential.Close()
			fromFiles = append(fromFiles, credential)
		} else if err := checkSource(ctx, definition); err != nil {
			warnings = append(warnings, fmt.Sprintf("in this shell, %v", err))
		}
	}
	if command := c.NotifyCommand; len(command) > 0 {
		if _, err := exec.LookPath(command[0]); err != nil {
			warnings = append(warnings, fmt.Sprintf("in this shell, the program %+q of notify.command is not found", command[0]))
		}
	}
	c.Credentials = nil
	_, err = readInputs(ctx, c, nil)
	for i, status := range readSources(ctx, fromFiles) {
		if status.Health == inject.Failed {
			err = errors.Join(err, fmt.Errorf("credential %q: %s", fromFiles[i].Name(), status.Detail))
		}
	}
	return slices.Concat(c.Warnings, warnings), err
}

func checkSource(ctx context.Context, definition inject.Definition) error {
	if command := definition.Source.Command; len(command) > 0 {
		if _, err := exec.LookPath(command[0]); err != nil {
			return fmt.Errorf("credential %q: %s is not found", definition.Name, definition.Source)
		}
		return nil
	}
	credential, err := inject.Load(ctx, definition)
	if err == nil {
		credential.Close()
	}
	return err
}
