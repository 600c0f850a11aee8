// Package web serves the files of the page. They hold no data: the page gets all of
// that from the admin API, like any other client.
package web

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed page
var files embed.FS

// mediaTypes are not left to the system, which on Windows may have others.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// policy lets the page load nothing but its own files. With no trusted type to be
// had, no text can become markup in it, even through a mistake of ours.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// File returns the handler for r, if that asks for one of the page's files.
func File(r *http.Request) (_ http.Handler, ok bool) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "page/index.html"
	} else if path.Ext(name) == ".html" {
		return nil, false // its links start at the root
	}
	mediaType := mediaTypes[path.Ext(name)]
	if mediaType == "" || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return nil, false
	}
	content, err := files.ReadFile(name)
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		header := w.Header()
		header.Set("Content-Type", mediaType)
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		_, _ = w.Write(content)
	}), err == nil
}
