package filter

import (
	"crypto/x509"

	"github.com/sandstile/sandstile/allowlist"
)

// settings are the part of a [Config] that can be replaced. They never change.
type settings struct {
	limits          Limits
	credentialHosts map[allowlist.Host]bool
	guard           *machineGuard
	dialer          *dialer
	rootCAs         *x509.CertPool
}

func newSettings(config Config) (s *settings, err error) {
	s = &settings{
		limits:          config.Limits.withDefaults(),
		credentialHosts: map[allowlist.Host]bool{},
		guard:           &machineGuard{base: config.Guard, networks: machineNetworks},
		rootCAs:         config.RootCAs,
	}
	for _, credential := range config.Credentials {
		for _, target := range credential.Targets() {
			s.credentialHosts[target.Host] = true
		}
	}
	s.dialer, err = newDialer(config, s.guard)
	return s, err
}
