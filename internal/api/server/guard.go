package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api/web"
)

const wrongToken = "the admin token is missing or wrong: send it as Authorization: Bearer <token>"

// publicPaths need no token. They show nothing about any session.
var publicPaths = []string{"/healthz", "/readyz", "/openapi.json", tokensPath}

// guard keeps out all but the holder of a token, and also any other site that the
// holder's browser has open.
func (s *server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")

		file, isFile := web.File(r)
		token := bearerToken(r)
		admin := s.Tokens.findAdmin(token)
		admitted := admin != nil || slices.Contains(publicPaths, r.URL.Path)
		pageKey, expires := s.Tokens.findPage(token)
		switch {
		case !s.ownHost(r.Host):
			writeProblem(w, http.StatusForbidden, "the Host is not this server's: use localhost or an address, or list the name under admin_hosts")
		case isFile: // a link to it may be on any site
			file.ServeHTTP(w, r)
		case !sameOrigin(r):
			writeProblem(w, http.StatusForbidden, "requests from other sites are refused")
		case !admitted && pageKey == nil:
			w.Header().Set("WWW-Authenticate", `Bearer realm="Sandstile"`)
			writeProblem(w, http.StatusUnauthorized, wrongToken)
		case !admitted && !s.isPageCall(r):
			writeProblem(w, http.StatusForbidden, "a page's token is not enough for this call: it needs the admin token")
		case !bodyIsJSON(r):
			writeProblem(w, http.StatusUnsupportedMediaType, "send the body as JSON, with Content-Type: application/json")
		case admitted:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), secretKey{}, admin)))
		default:
			ctx, cancel := context.WithDeadline(context.WithValue(r.Context(), secretKey{}, pageKey), expires) // which ends a stream of events
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		}
	})
}

// ownHost refuses a name that a stranger could have pointed at this machine.
func (s *server) ownHost(header string) bool {
	target, err := allowlist.ParseTarget(header, 1)
	_, literal := target.Host.Addr()
	return err == nil && (literal || target.Host.String() == "localhost" || slices.Contains(s.Hosts, target.Host))
}

// sameOrigin leaves the scheme open, since TLS may end in front of this server.
func sameOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return false
	}
	return !slices.ContainsFunc(r.Header["Origin"], func(origin string) bool {
		u, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(u.Host, r.Host)
	})
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

func sameToken(token, known string) bool {
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(known))
	return token != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func (s *server) isPageCall(r *http.Request) bool {
	_, pattern := s.mux.Handler(r)
	return s.forPage[pattern]
}

// bodyIsJSON refuses every type that a form can send.
func bodyIsJSON(r *http.Request) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return r.ContentLength == 0 || mediaType == jsonType
}

// unknownAsProblem answers an unknown path or method like every other error.
func unknownAsProblem(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern != "" {
			mux.ServeHTTP(w, r)
			return
		}
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
				allowed = append(allowed, method)
			}
		}
		if len(allowed) == 0 {
			writeProblem(w, http.StatusNotFound, "there is no such call: /openapi.json lists them")
			return
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		writeProblem(w, http.StatusMethodNotAllowed, "this path takes only "+strings.Join(allowed, " and "))
	})
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.ErrorModel{Title: http.StatusText(status), Status: status, Detail: detail})
}
