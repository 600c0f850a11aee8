package daemon

import (
	"crypto/tls"
	"fmt"

	"github.com/sandstile/sandstile/internal/config"
	"github.com/sandstile/sandstile/internal/state"
)

// An identity is what serve keeps from its start to its end.
type identity struct {
	tokenFile string
	token     string
	ca        tls.Certificate
}

func readTokenFile(c config.Config) (id identity, err error) {
	if id.tokenFile = c.AdminTokenFile; id.tokenFile == "" {
		return id, nil
	}
	if id.token, err = state.ReadToken(id.tokenFile); err != nil {
		return id, fmt.Errorf("admin_token_file: %w", err)
	}
	return id, nil
}

// completeFrom reads the rest from the state folder, which makes it on first use.
func (id *identity) completeFrom(lease *state.Lease) (err error) {
	if id.ca, err = lease.CA(); err != nil {
		return err
	}
	if id.token != "" {
		return nil
	}
	if id.tokenFile, err = lease.TokenFile(); err != nil {
		return err
	}
	id.token, err = state.ReadToken(id.tokenFile)
	return err
}
