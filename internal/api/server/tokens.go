package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
)

// Tokens are all that the API accepts: the admin token, and what lasts only as long as that does.
type Tokens struct {
	mu    sync.Mutex
	admin *secret // also signs the pages' tokens, so that those outlive a restart with nothing stored
	// commands are for the commands of this machine, which must get in even when the admin
	// token's file has changed. The last is the newest.
	commands []*secret
	codes    pageCodes
}

// A secret lets a caller in until it is revoked.
type secret struct {
	text    string
	revoked chan struct{} // closed then
}

func newSecret(text string) *secret { return &secret{text: text, revoked: make(chan struct{})} }

func randomText() string { return strings.ToLower(rand.Text()) }

// NewTokens returns the tokens of one run of serve.
func NewTokens(adminToken string) *Tokens {
	return &Tokens{admin: newSecret(adminToken), commands: []*secret{newSecret(randomText())}, codes: pageCodes{}}
}

// SetAdminToken does nothing if token is the present one. Otherwise it revokes that, the
// pages' tokens and the unused codes, and makes a new token for the commands. With "" no
// admin token is accepted.
func (t *Tokens) SetAdminToken(token string) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if token == t.admin.text {
		return false
	}
	close(t.admin.revoked)
	clear(t.codes)
	t.admin, t.commands = newSecret(token), append(t.commands, newSecret(randomText()))
	return true
}

// PublishCommandToken gives publish the newest token for the commands. The earlier ones
// are revoked once that has succeeded, so that a failing disk locks nobody out.
func (t *Tokens) PublishCommandToken(publish func(token string) error) error {
	t.mu.Lock()
	newest := t.commands[len(t.commands)-1]
	t.mu.Unlock()
	if err := publish(newest.text); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for slices.Index(t.commands, newest) > 0 {
		close(t.commands[0].revoked)
		t.commands = t.commands[1:]
	}
	return nil
}

// findAdmin returns the secret with all rights that token is, or nil.
func (t *Tokens) findAdmin(token string) *secret {
	for _, s := range t.withAllRights() {
		if sameToken(token, s.text) {
			return s
		}
	}
	return nil
}

// areIn reports whether text holds a token with all rights.
func (t *Tokens) areIn(text []byte) bool {
	return slices.ContainsFunc(t.withAllRights(), func(s *secret) bool { return s.text != "" && bytes.Contains(text, []byte(s.text)) })
}

func (t *Tokens) withAllRights() []*secret {
	t.mu.Lock()
	defer t.mu.Unlock()
	return append([]*secret{t.admin}, t.commands...)
}

// secretKey is the context key of the secret that a call came in with.
type secretKey struct{}

// revocation returns a channel that is closed when the token of a call has been revoked.
// It is nil for a call that needs none.
func revocation(ctx context.Context) <-chan struct{} {
	if s, _ := ctx.Value(secretKey{}).(*secret); s != nil {
		return s.revoked
	}
	return nil
}

func isRevoked(ctx context.Context) bool {
	select {
	case <-revocation(ctx):
		return true
	default:
		return false
	}
}
