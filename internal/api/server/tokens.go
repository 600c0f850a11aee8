package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
)

// Tokens holds everything that authenticates a caller of the API:
//
//   - The admin token permits every operation.
//   - A command token also permits every operation. The commands on this machine use it, so
//     that they keep working when the admin token's file has changed.
//   - A page token permits only the web page's operations; see pagetokens.go.
//
// Changing the admin token replaces or revokes all of them.
type Tokens struct {
	mu sync.Mutex
	// admin is also the key that signs page tokens, so those survive a restart without
	// being stored.
	admin     *secret
	commands  []*secret // oldest first
	pageCodes pageCodes
}

// A secret is a token that is valid until it is revoked.
type secret struct {
	text    string
	revoked chan struct{} // closed on revocation
}

func newSecret(text string) *secret { return &secret{text: text, revoked: make(chan struct{})} }

func randomText() string { return strings.ToLower(rand.Text()) }

// NewTokens returns a set with the given admin token and a new, random command token.
func NewTokens(adminToken string) *Tokens {
	return &Tokens{admin: newSecret(adminToken), commands: []*secret{newSecret(randomText())}, pageCodes: pageCodes{}}
}

// SetAdminToken replaces the admin token, and reports whether it differs from the current
// one. A change revokes the old admin token, the page tokens and the unused page codes, and
// generates a new command token. If token is "", no admin token is accepted.
func (t *Tokens) SetAdminToken(token string) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if token == t.admin.text {
		return false
	}
	close(t.admin.revoked)
	clear(t.pageCodes)
	t.admin = newSecret(token)
	t.commands = append(t.commands, newSecret(randomText()))
	return true
}

// PublishCommandToken calls publish with the newest command token. It revokes the older
// command tokens only if publish succeeds, so that a failing disk locks nobody out.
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

// verifyAdminToken returns the admin token or command token that equals token, or nil.
func (t *Tokens) verifyAdminToken(token string) *secret {
	for _, s := range t.adminSecrets() {
		if tokensEqual(token, s.text) {
			return s
		}
	}
	return nil
}

// appearIn reports whether text contains the admin token or a command token.
func (t *Tokens) appearIn(text []byte) bool {
	return slices.ContainsFunc(t.adminSecrets(), func(s *secret) bool {
		return s.text != "" && bytes.Contains(text, []byte(s.text))
	})
}

// adminSecrets returns the tokens that permit every operation.
func (t *Tokens) adminSecrets() []*secret {
	t.mu.Lock()
	defer t.mu.Unlock()
	return append([]*secret{t.admin}, t.commands...)
}

type secretKey struct{}

// withSecret records in ctx which secret authenticated a request. The secret is nil for a
// request that needs no token.
func withSecret(ctx context.Context, s *secret) context.Context {
	return context.WithValue(ctx, secretKey{}, s)
}

// revocation returns a channel that is closed when the request's token is revoked. The
// channel is nil if the request has no token.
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
