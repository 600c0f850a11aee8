package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api/web"
)

const wrongTokenMessage = "the admin token is missing or wrong: send it as Authorization: Bearer <token>"

// publicPaths lists the paths that need no token. They reveal nothing about any session.
var publicPaths = []string{"/healthz", "/readyz", "/openapi.json", pageTokensPath}

// guard checks every request before next sees it. It requires a valid token, and it refuses
// requests that another web site makes through the user's browser. It serves the web page's
// static files itself, because they need no token.
func (s *server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")

		file, isFile := web.File(r)
		token := bearerToken(r)
		adminSecret := s.Tokens.verifyAdminToken(token)
		pageSecret, pageExpiry := s.Tokens.verifyPageToken(token)
		authorized := adminSecret != nil || slices.Contains(publicPaths, r.URL.Path)
		switch {
		case !s.isAllowedHost(r.Host):
			writeProblem(w, http.StatusForbidden, "the Host is not this server's: use localhost or an address, or list the name under admin_hosts")
		case isFile: // Any site may link to the page, so this precedes the origin check.
			file.ServeHTTP(w, r)
		case !isSameOrigin(r):
			writeProblem(w, http.StatusForbidden, "requests from other sites are refused")
		case !authorized && pageSecret == nil:
			w.Header().Set("WWW-Authenticate", `Bearer realm="Sandstile"`)
			writeProblem(w, http.StatusUnauthorized, wrongTokenMessage)
		case !authorized && !s.isPageOperation(r):
			writeProblem(w, http.StatusForbidden, "a page's token is not enough for this call: it needs the admin token")
		case !bodyIsJSON(r):
			writeProblem(w, http.StatusUnsupportedMediaType, "send the body as JSON, with Content-Type: application/json")
		case authorized:
			next.ServeHTTP(w, r.WithContext(withSecret(r.Context(), adminSecret)))
		default:
			// The caller has a page token. The deadline ends an event stream when that token expires.
			ctx, cancel := context.WithDeadline(withSecret(r.Context(), pageSecret), pageExpiry)
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		}
	})
}

// isAllowedHost reports whether a Host header names this server. It prevents DNS rebinding,
// in which an attacker points a name of their own at this machine.
func (s *server) isAllowedHost(header string) bool {
	const anyPort = 1 // Only the host is compared.
	target, err := allowlist.ParseTarget(header, anyPort)
	if err != nil {
		return false
	}
	_, isAddress := target.Host.Addr()
	return isAddress || target.Host.String() == "localhost" || slices.Contains(s.Hosts, target.Host)
}

// isSameOrigin reports whether r comes from this server's own page or from no page at all.
// It does not compare schemes, because a reverse proxy may terminate TLS.
func isSameOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return false
	}
	for _, origin := range r.Header["Origin"] {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return false
		}
	}
	return true
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// tokensEqual compares two tokens in constant time. An empty token equals nothing.
func tokensEqual(token, known string) bool {
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(known))
	return token != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// isPageOperation reports whether a page token is sufficient for r.
func (s *server) isPageOperation(r *http.Request) bool {
	_, pattern := s.mux.Handler(r)
	return s.pagePatterns[pattern]
}

// bodyIsJSON reports whether r has either no body or a JSON body. An HTML form cannot send
// JSON, so this is a further defence against cross-site request forgery.
func bodyIsJSON(r *http.Request) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return r.ContentLength == 0 || mediaType == jsonType
}
