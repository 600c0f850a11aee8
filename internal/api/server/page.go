package server

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
)

const (
	pageTokenLifetime = 7 * duration.Day
	pageTokenPrefix   = "page_"
	tokensPath        = "/v1/page/tokens"
)

// pageCalls are all that a page's token may make. None of them shows a password or a
// stand-in, or leads to another token.
var pageCalls = []string{
	"list-sessions", "get-session", "end-session", "list-pending", "decide", "dismiss", "list-rules", "add-rule", "remove-rule",
	"list-requests", "list-hosts", "explain", "follow-events", "propose", "read-diff", "consent", "get-inventory", "discard-sandbox",
}

// pageCodes are the codes that have not been used, each with its end. They are kept by
// their hash, so that a look-up's time tells nothing.
type pageCodes map[[sha256.Size]byte]time.Time

// NewPageCode makes a code that is good for ten minutes.
func (t *Tokens) NewPageCode() api.PageCode { return t.newCode(api.PageCodeLifetime) }

func (t *Tokens) newCode(lifetime time.Duration) api.PageCode {
	now := time.Now().UTC() // the wall clock, which goes on while a laptop sleeps
	code := api.PageCode{Code: randomText(), Expires: now.Add(lifetime)}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.codes, func(_ [sha256.Size]byte, expires time.Time) bool { return !now.Before(expires) })
	t.codes[sha256.Sum256([]byte(code.Code))] = code.Expires
	return code
}

// spendCode returns a page's token if code was good. It is not afterwards.
func (t *Tokens) spendCode(code string) (_ api.PageToken, ok bool) {
	hash := sha256.Sum256([]byte(code))
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.codes, hash)
	if !time.Now().Before(t.codes[hash]) {
		return api.PageToken{}, false
	}
	expires := time.Now().Add(pageTokenLifetime).Truncate(time.Second).UTC()
	return api.PageToken{Token: signPageToken(t.admin, expires.Unix(), randomText()), Expires: expires}, true
}

func signPageToken(key *secret, expires int64, nonce string) string {
	claim := fmt.Sprintf("%s%d_%s_", pageTokenPrefix, expires, nonce)
	signature := hmac.New(sha256.New, []byte(key.text))
	signature.Write([]byte(claim))
	return claim + hex.EncodeToString(signature.Sum(nil))
}

// findPage returns the key that signed a page's token and the token's end, or nil if the
// token is not good now.
func (t *Tokens) findPage(token string) (key *secret, expires time.Time) {
	t.mu.Lock()
	key = t.admin
	t.mu.Unlock()
	if key.text == "" { // with which anyone could sign
		return nil, time.Time{}
	}
	parts := strings.Split(strings.TrimPrefix(token, pageTokenPrefix), "_")
	seconds, err := strconv.ParseInt(parts[0], 10, 64)
	expires = time.Unix(seconds, 0)
	if err != nil || len(parts) != 3 || !hmac.Equal([]byte(token), []byte(signPageToken(key, seconds, parts[1]))) || !time.Now().Before(expires) {
		return nil, time.Time{}
	}
	return key, expires
}

type codeInput struct {
	Seconds int `query:"seconds" minimum:"1" maximum:"600" doc:"As in the body; if both have it, the shorter time counts"`
	Body    *api.PageCodeSpec
}

func (in *codeInput) lifetime() time.Duration {
	lifetime := api.PageCodeLifetime
	for _, seconds := range []int{in.Seconds, cmp.Or(in.Body, &api.PageCodeSpec{}).Seconds} {
		if seconds > 0 {
			lifetime = min(lifetime, time.Duration(seconds)*time.Second)
		}
	}
	return lifetime
}

type codeExchange struct {
	Code string `json:"code"`
}

func (s *server) addPageRoutes() {
	route(s, created(operation("make-page-code", http.MethodPost, "/v1/page/codes", "Make a single-use code for the page's link")),
		func(_ context.Context, in *codeInput) (*body[api.PageCode], error) {
			return one(s.Tokens.newCode(in.lifetime()), nil)
		})

	route(s, public(created(operation("make-page-token", http.MethodPost, tokensPath, "Exchange a code for a page's token"))),
		func(_ context.Context, in *body[codeExchange]) (*body[api.PageToken], error) {
			token, ok := s.Tokens.spendCode(in.Body.Code)
			if !ok {
				return nil, huma.Error401Unauthorized("this link has been used already, or is too old: `sandstile ui` makes a new one")
			}
			return one(token, nil)
		})
}
