package server

import (
	"fmt"

	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
)

// An adminToken is the admin token with the file that it was read from.
type adminToken struct{ file, value string }

// readTokenFile returns the configured token, which is zero if there is none.
func readTokenFile(c config.Config) (token adminToken, err error) {
	if token.file = c.AdminTokenFile; token.file == "" {
		return token, nil
	}
	if token.value, err = state.ReadToken(token.file); err != nil {
		return token, fmt.Errorf("admin_token_file: %w", err)
	}
	return token, nil
}

// orFolders returns t, or if that is zero the state folder's token, which is made on first use.
func (t adminToken) orFolders(lease *state.Lease) (_ adminToken, err error) {
	if t.file != "" {
		return t, nil
	}
	if t.file, err = lease.TokenFile(); err != nil {
		return t, err
	}
	t.value, err = state.ReadToken(t.file)
	return t, err
}
