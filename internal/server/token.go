package server

import (
	"fmt"

	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
)

// An adminToken is the admin token together with the file that it was read from.
type adminToken struct{ file, value string }

// readConfiguredToken returns the token in admin_token_file, or the zero token if that key is not set.
func readConfiguredToken(c config.Config) (adminToken, error) {
	if c.AdminTokenFile == "" {
		return adminToken{}, nil
	}
	value, err := state.ReadToken(c.AdminTokenFile)
	if err != nil {
		return adminToken{}, fmt.Errorf("admin_token_file: %w", err)
	}
	return adminToken{c.AdminTokenFile, value}, nil
}

// effectiveToken returns the configured token. If that is zero, it returns the state folder's own token,
// which is created on first use.
func effectiveToken(configured adminToken, lock *state.Lock) (adminToken, error) {
	if configured.file != "" {
		return configured, nil
	}
	file, err := lock.TokenFile()
	if err != nil {
		return adminToken{}, err
	}
	value, err := state.ReadToken(file)
	return adminToken{file, value}, err
}
