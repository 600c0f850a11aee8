package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
)

// This file reads the keys under upstream that depend on other keys.

func (l *loader) parsePasswordFile(path string) (string, error) {
	if l.UpstreamProxy == nil || l.UpstreamProxy.User.Username() == "" {
		return "", errors.New("it needs upstream.proxy with the user's name, like http://user@proxy.example:8080")
	}
	if password, _ := l.UpstreamProxy.User.Password(); password != "" {
		return "", errors.New("upstream.proxy has a password too: take it out of that URL")
	}
	return l.parsePath(path)
}

func (l *loader) parseByName(s string) (bool, error) {
	byName, err := parseBool(s)
	if byName && l.UpstreamProxy == nil {
		return false, errors.New("it needs upstream.proxy, since that is what gets the names")
	}
	return byName, err
}

// addNoProxy adds an item of upstream.no_proxy. The item may be a whole value of NO_PROXY, with commas.
func (l *loader) addNoProxy(text string) error {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		parsed, err := parseNoProxy(item)
		if err != nil {
			return err
		}
		l.NoProxy = append(l.NoProxy, parsed)
	}
	return nil
}

// readBackend adds an item of upstream.backends. It must run after reserved and sandbox_network are read.
func (l *loader) readBackend(v value) error {
	var host, url string
	read := mapping(
		key{"host", scalar(&host, parseString)},
		key{"url", scalar(&url, parseString)},
	)
	if err := read(v); err != nil {
		return err
	}
	backend, err := allowlist.ParseBackend(host, url)
	if err == nil {
		err = l.Guard.With("the sandbox's network", l.SandboxNetwork...).CheckBackend(backend)
	}
	if err != nil {
		return v.errorf("%v", err)
	}
	l.Backends = append(l.Backends, backend)
	l.Guard = l.Guard.WithBackends(l.Backends...)
	return nil
}

// checkCredentialHosts refuses a credential that could never be sent, because of a backend or the lack of one.
func (l *loader) checkCredentialHosts(d inject.Definition) error {
	credential, err := inject.Open(d) // This does not read the source.
	if err != nil {
		return err
	}
	defer credential.Close()
	var unreachable []error
	for _, target := range credential.Destinations() {
		if backend, served := l.Backends.Find(target); served && !backend.IsTLS() {
			return fmt.Errorf("credential %q: the backend for %s has an http url, and a credential is sent only over TLS: give it an https url", d.Name, target.Host)
		}
		unreachable = append(unreachable, l.checkReachable(target))
	}
	// A profile may list further hosts that this company does not use, so one that works is enough.
	if len(unreachable) == 0 || slices.Contains(unreachable, nil) {
		return nil
	}
	return fmt.Errorf("credential %q: %w", d.Name, unreachable[0])
}

// checkReachable fails for a target that is refused whatever the rules and credentials say.
func (l *loader) checkReachable(target allowlist.Target) error {
	if _, served := l.Backends.Find(target); served {
		return nil
	}
	if l.Backends.HasHost(target.Host) {
		return fmt.Errorf("%s is closed, because its host has a backend only for another port: add one for this port to upstream.backends", target)
	}
	err := l.Guard.CheckHost(target.Host)
	if e, ok := errors.AsType[*allowlist.ReservedError](err); ok && e.OpenToBackends {
		return fmt.Errorf("%w; a server on a private network needs an entry in upstream.backends", err)
	}
	return err
}
