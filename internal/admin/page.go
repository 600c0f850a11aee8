package admin

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/duration"
)

const (
	codeLifetime      = 10 * time.Minute
	pageTokenLifetime = 7 * duration.Day
	pageTokenPrefix   = "page_"
	tokensPath        = "/v1/page/tokens"
)

// pageCalls are all that a page's token may make. None of them shows a password or a
// stand-in, or leads to another token.
var pageCalls = []string{
	"list-sessions", "get-session", "end-session", "list-pending", "decide", "dismiss", "list-rules", "add-rule", "remove-rule",
	"list-requests", "list-hosts", "explain", "follow-events", "propose", "consent", "discard-sandbox",
}

// A PageCode lets one browser tab in.
type PageCode struct {
	Code    string    `json:"code" doc:"Open /#code=CODE on the admin listener"`
	Expires time.Time `json:"expires"`
}

// Link returns the page's link on the admin listener at base. A browser sends no
// fragment, so the code is in no log.
func (c PageCode) Link(base string) string { return base + "/#code=" + c.Code }

// A PageToken is a bearer token for the calls that the page makes.
type PageToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// PageCodes are the codes that have not been used. The zero value has none.
type PageCodes struct {
	mu      sync.Mutex
	expires map[[sha256.Size]byte]time.Time // by hash, so that a look-up's time tells nothing
}

// New makes a code that is good for ten minutes.
func (c *PageCodes) New() PageCode { return c.newFor(codeLifetime) }

func (c *PageCodes) newFor(lifetime time.Duration) PageCode {
	now := time.Now().UTC() // the wall clock, which goes on while a laptop sleeps
	code := PageCode{Code: strings.ToLower(rand.Text()), Expires: now.Add(lifetime)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expires == nil {
		c.expires = map[[sha256.Size]byte]time.Time{}
	}
	maps.DeleteFunc(c.expires, func(_ [sha256.Size]byte, expires time.Time) bool { return !now.Before(expires) })
	c.expires[sha256.Sum256([]byte(code.Code))] = code.Expires
	return code
}

// spend reports whether code was good. It is not afterwards.
func (c *PageCodes) spend(code string) bool {
	hash := sha256.Sum256([]byte(code))
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.expires, hash)
	return time.Now().Before(c.expires[hash])
}

// pageToken is signed with the admin token. So a page outlives a restart with
// nothing stored, and a new admin token shuts every page out.
func (s *server) pageToken(expires int64, nonce string) string {
	claim := fmt.Sprintf("%s%d_%s_", pageTokenPrefix, expires, nonce)
	signature := hmac.New(sha256.New, []byte(s.Token))
	signature.Write([]byte(claim))
	return claim + hex.EncodeToString(signature.Sum(nil))
}

// checkPageToken reports whether token is good now, and until when.
func (s *server) checkPageToken(token string) (expires time.Time, ok bool) {
	parts := strings.Split(strings.TrimPrefix(token, pageTokenPrefix), "_")
	seconds, err := strconv.ParseInt(parts[0], 10, 64)
	expires = time.Unix(seconds, 0)
	return expires, err == nil && len(parts) == 3 && hmac.Equal([]byte(token), []byte(s.pageToken(seconds, parts[1]))) && time.Now().Before(expires)
}

type codeInput struct {
	Seconds int `query:"seconds" minimum:"1" maximum:"600" doc:"How long it is good for; default: 600"`
}

type codeExchange struct {
	Code string `json:"code"`
}

func (s *server) addPageRoutes() {
	route(s, created(operation("make-page-code", http.MethodPost, "/v1/page/codes", "Make a single-use code for the page's link")),
		func(_ context.Context, in *codeInput) (*body[PageCode], error) {
			return one(s.Codes.newFor(cmp.Or(time.Duration(in.Seconds)*time.Second, codeLifetime)), nil)
		})

	route(s, public(created(operation("make-page-token", http.MethodPost, tokensPath, "Exchange a code for a page's token"))),
		func(_ context.Context, in *body[codeExchange]) (*body[PageToken], error) {
			if !s.Codes.spend(in.Body.Code) {
				return nil, huma.Error401Unauthorized("this link has been used already, or is too old: `sandstile ui` makes a new one")
			}
			expires := time.Now().Add(pageTokenLifetime).Truncate(time.Second).UTC()
			return one(PageToken{s.pageToken(expires.Unix(), strings.ToLower(rand.Text())), expires}, nil)
		})
}
