package daemon

import (
	"context"
	"crypto/x509"
	"fmt"
	"os/exec"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/config"
	"github.com/sandstile/sandstile/internal/notify"
	"github.com/sandstile/sandstile/internal/roots"
)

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
}

// readInputs keeps those of the loaded credentials whose definition has not changed.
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
		credential, err := inject.Load(ctx, definition)
		if err != nil {
			in.closeCredentialsNotIn(inputs{credentials: loaded})
			return inputs{}, err
		}
		in.credentials = append(in.credentials, loadedCredential{credential, definition})
	}
	return in, nil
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

func (d *Daemon) warnOfCredentials(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	for _, credential := range d.inputs.credentials {
		if status := credential.Status(ctx); status.Health != inject.Healthy {
			d.options.Logger.Warn("a credential does not work yet", zap.String("credential", credential.Name()), zap.String("detail", status.Detail))
		}
	}
}

// Check reads the files that c names, as a start would. It runs no command and needs
// no variable, since serve may have another environment, and only warns of those.
func Check(ctx context.Context, c config.Config) (warnings []string, err error) {
	if _, err := readTokenFile(c); err != nil {
		return nil, err
	}
	var fromFiles []inject.Definition
	for _, definition := range c.Credentials {
		if definition.Source.File != "" {
			fromFiles = append(fromFiles, definition)
		} else if err := checkSource(ctx, definition); err != nil {
			warnings = append(warnings, fmt.Sprintf("in this shell, %v", err))
		}
	}
	if command := c.NotifyCommand; len(command) > 0 {
		if _, err := exec.LookPath(command[0]); err != nil {
			warnings = append(warnings, fmt.Sprintf("in this shell, the program %+q of notify.command is not found", command[0]))
		}
	}
	c.Credentials = fromFiles
	in, err := readInputs(ctx, c, nil)
	in.closeCredentialsNotIn(inputs{})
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
