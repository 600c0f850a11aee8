// Package web embeds and serves the static files of the web page. The files contain no
// data: the page fetches everything from the admin API, like any other client.
//
// The page consists of JavaScript modules with no build step; start with page/main.js. Their
// JSDoc types and api.d.ts are checked by `tsc -p jsconfig.json`, which e2e/run runs.
package web

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed page
var files embed.FS

// mediaTypes maps file extensions to content types. It replaces mime.TypeByExtension, which
// on Windows reads the registry and may return other types.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// contentSecurityPolicy lets the page load only its own files. It requires Trusted Types but
// permits no policy that creates them, so even a bug in the page cannot turn text into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// File returns a handler that serves the file that r asks for. It returns false if r is not
// a GET or HEAD request for one of the page's files.
func File(r *http.Request) (_ http.Handler, ok bool) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "page/index.html"
	} else if path.Ext(name) == ".html" {
		// The page's links are relative to the root, so it works only at that path.
		return nil, false
	}
	mediaType := mediaTypes[path.Ext(name)]
	if mediaType == "" || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return nil, false
	}
	content, err := files.ReadFile(name)
	if err != nil {
		return nil, false
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		header := w.Header()
		header.Set("Content-Type", mediaType)
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		_, _ = w.Write(content)
	}), true
}
