package server

// This file signs the web page in. A command such as `sandstile ui` asks for a single-use
// code and puts it in a link. The browser tab that opens the link exchanges the code for a
// page token, so the admin token never reaches the browser.

import (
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

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
)

const (
	pageTokenLifetime = 7 * duration.Day
	pageTokenPrefix   = "page_"
	pageTokensPath    = "/v1/page/tokens"
)

// pageOperations lists the ids of the operations that a page token permits. None of them
// may reveal a proxy password or a stand-in, or lead to another token.
var pageOperations = []string{
	"list-sessions", "get-session", "end-session",
	"list-pending", "decide", "dismiss",
	"list-rules", "add-rule", "remove-rule", "explain",
	"list-requests", "list-hosts", "follow-events",
	"propose", "read-diff", "consent", "get-inventory", "discard-sandbox",
}

type pageCodeInput struct {
	Seconds int `query:"seconds" minimum:"1" maximum:"600" doc:"How many seconds the code is valid for. If the body also gives a time, the shorter one applies"`
	Body    *api.PageCodeSpec
}

// lifetime returns the shortest of the default lifetime and those in the query and the body.
func (in *pageCodeInput) lifetime() time.Duration {
	lifetime := api.PageCodeLifetime
	if in.Seconds > 0 {
		lifetime = min(lifetime, time.Duration(in.Seconds)*time.Second)
	}
	if in.Body != nil && in.Body.Seconds > 0 {
		lifetime = min(lifetime, time.Duration(in.Body.Seconds)*time.Second)
	}
	return lifetime
}

type codeExchange struct {
	Code string `json:"code"`
}

func (s *server) addPageTokenRoutes() {
	register(s, withStatusCreated(operation("make-page-code", http.MethodPost, "/v1/page/codes", "Create a single-use code for a link to the web page")),
		func(_ context.Context, in *pageCodeInput) (*jsonBody[api.PageCode], error) {
			return respond(s.Tokens.newPageCode(in.lifetime()), nil)
		})

	register(s, withoutSecurity(withStatusCreated(operation("make-page-token", http.MethodPost, pageTokensPath, "Exchange a single-use code for a page token"))),
		func(_ context.Context, in *jsonBody[codeExchange]) (*jsonBody[api.PageToken], error) {
			token, ok := s.Tokens.redeemPageCode(in.Body.Code)
			if !ok {
				return nil, huma.Error401Unauthorized("this link has been used already, or is too old: `sandstile ui` makes a new one")
			}
			return respond(token, nil)
		})
}

// pageCodes maps each unused code to its expiry time. The key is the code's hash, so that
// the time that a lookup takes reveals nothing about the codes.
type pageCodes map[[sha256.Size]byte]time.Time

// NewPageCode creates a code that is valid for [api.PageCodeLifetime].
func (t *Tokens) NewPageCode() api.PageCode { return t.newPageCode(api.PageCodeLifetime) }

func (t *Tokens) newPageCode(lifetime time.Duration) api.PageCode {
	// UTC strips the monotonic clock reading. That clock stops while a laptop sleeps.
	now := time.Now().UTC()
	code := api.PageCode{Code: randomText(), Expires: now.Add(lifetime)}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.pageCodes, func(_ [sha256.Size]byte, expires time.Time) bool { return !now.Before(expires) })
	t.pageCodes[sha256.Sum256([]byte(code.Code))] = code.Expires
	return code
}

// redeemPageCode exchanges a valid code for a page token. A code can be redeemed only once.
func (t *Tokens) redeemPageCode(code string) (_ api.PageToken, ok bool) {
	hash := sha256.Sum256([]byte(code))
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.pageCodes, hash)
	if !time.Now().Before(t.pageCodes[hash]) {
		return api.PageToken{}, false
	}
	expires := time.Now().Add(pageTokenLifetime).Truncate(time.Second).UTC()
	return api.PageToken{Token: signPageToken(t.admin, expires.Unix(), randomText()), Expires: expires}, true
}

// signPageToken returns a token of the form page_EXPIRES_NONCE_SIGNATURE.
func signPageToken(key *secret, expires int64, nonce string) string {
	claim := fmt.Sprintf("%s%d_%s_", pageTokenPrefix, expires, nonce)
	signature := hmac.New(sha256.New, []byte(key.text))
	signature.Write([]byte(claim))
	return claim + hex.EncodeToString(signature.Sum(nil))
}

// verifyPageToken returns the key that signed a page token, and the token's expiry time. The
// key is nil if the token is invalid or has expired.
func (t *Tokens) verifyPageToken(token string) (key *secret, expires time.Time) {
	t.mu.Lock()
	key = t.admin
	t.mu.Unlock()
	if key.text == "" { // Anyone could sign with an empty key.
		return nil, time.Time{}
	}
	parts := strings.Split(strings.TrimPrefix(token, pageTokenPrefix), "_")
	if len(parts) != 3 {
		return nil, time.Time{}
	}
	seconds, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil {
		return nil, time.Time{}
	}
	expires = time.Unix(seconds, 0)
	genuine := signPageToken(key, seconds, parts[1])
	if !hmac.Equal([]byte(token), []byte(genuine)) || !time.Now().Before(expires) {
		return nil, time.Time{}
	}
	return key, expires
}
