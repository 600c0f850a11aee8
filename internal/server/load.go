package server

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/notify"
	"github.com/sandstile/sandstile/internal/server/rootcerts"
)

// sourcesTimeout is how long a start or a reload waits for all credentials' sources together. It is
// longer than the time limit of one command.
const sourcesTimeout = 35 * time.Second

// A loadedConfig is a configuration together with the secrets and certificates that it names.
type loadedConfig struct {
	config.Config
	adminToken        adminToken // zero unless admin_token_file is set
	loadedCredentials []loadedCredential
	proxyURL          *url.URL       // UpstreamProxy with its password, wherever that is kept
	upstreamRoots     rootcerts.List // from upstream.ca_file
	originRoots       *x509.CertPool // upstreamRoots and the system's roots, or nil for the system's alone
}

type loadedCredential struct {
	*inject.Credential
	definition inject.Definition
	status     inject.Status // when the configuration was loaded
}

// loadConfig reads the files that c names, and opens its credentials. It reuses each of the previous
// credentials whose definition has not changed. A source that gives no token is not an error, because
// that is how a user takes one credential away.
func loadConfig(ctx context.Context, c config.Config, previous []loadedCredential) (_ loadedConfig, err error) {
	loaded := loadedConfig{Config: c}
	loaded.adminToken, err = readConfiguredToken(c)
	if err != nil {
		return loadedConfig{}, err
	}
	loaded.proxyURL, err = readProxyURL(c)
	if err != nil {
		return loadedConfig{}, err
	}
	loaded.upstreamRoots, loaded.originRoots, err = readUpstreamRoots(c)
	if err != nil {
		return loadedConfig{}, err
	}

	for _, definition := range c.Credentials {
		i := slices.IndexFunc(previous, func(p loadedCredential) bool { return reflect.DeepEqual(p.definition, definition) })
		if i >= 0 {
			loaded.loadedCredentials = append(loaded.loadedCredentials, previous[i])
			continue
		}
		credential, err := inject.Open(definition)
		if err != nil {
			loaded.closeCredentialsExcept(previous)
			return loadedConfig{}, err
		}
		loaded.loadedCredentials = append(loaded.loadedCredentials, loadedCredential{Credential: credential, definition: definition})
	}
	loaded.setTokenTransport()
	for i, status := range readSources(ctx, loaded.openCredentials()) {
		loaded.loadedCredentials[i].status = status
	}
	if ctx.Err() != nil {
		loaded.closeCredentialsExcept(previous)
		return loadedConfig{}, fmt.Errorf("stopped while reading the credentials: %w", context.Cause(ctx))
	}
	return loaded, nil
}

// readUpstreamRoots returns the certificates in upstream.ca_file, and a pool that has them and the
// system's roots. Both are nil if that key is not set.
func readUpstreamRoots(c config.Config) (rootcerts.List, *x509.CertPool, error) {
	if c.UpstreamCAFile == "" {
		return nil, nil, nil
	}
	roots, err := rootcerts.Read(c.UpstreamCAFile)
	if err != nil {
		return nil, nil, fmt.Errorf("upstream.ca_file: %w", err)
	}
	pool, err := roots.PoolWithSystem()
	if err != nil {
		return nil, nil, fmt.Errorf("upstream.ca_file: %w", err)
	}
	return roots, pool, nil
}

// readSources returns the status of each credential. It reads the files concurrently, so that their
// time limits do not add up. It runs the commands one at a time, so that a person has to unlock a
// keychain only once.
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

func (c loadedConfig) openCredentials() (credentials []*inject.Credential) {
	for _, loaded := range c.loadedCredentials {
		credentials = append(credentials, loaded.Credential)
	}
	return credentials
}

// unhealthyCredentials returns the credentials that did not work when the configuration was loaded.
func (c loadedConfig) unhealthyCredentials() []loadedCredential {
	return slices.DeleteFunc(slices.Clone(c.loadedCredentials), func(l loadedCredential) bool { return l.status.Health == inject.Healthy })
}

// closeCredentialsExcept closes the credentials that are not among inUse.
func (c loadedConfig) closeCredentialsExcept(inUse []loadedCredential) {
	for _, credential := range c.openCredentials() {
		if !slices.ContainsFunc(inUse, func(l loadedCredential) bool { return l.Credential == credential }) {
			credential.Close()
		}
	}
}

// notifyCommand returns notify.command. The command does not get the credentials' variables, since it
// has no use for them.
func (c loadedConfig) notifyCommand() notify.Command {
	command := notify.Command{Args: c.NotifyCommand}
	for _, credential := range c.loadedCredentials {
		command.Unset = append(command.Unset, credential.Variables()...)
	}
	return command
}
