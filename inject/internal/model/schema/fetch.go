package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"unicode"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/model"
)

// RecordURL handles a URL that the provider would download. A data: URL counts as inline media.
func RecordURL(w *Walker, parent *Object) error {
	if isDataURL(w.lexer.Text) {
		return recordMedia(w, parent)
	}
	return w.addFetch("GET")
}

// RecordServerURL handles the URL of an MCP server, and sets [HasServerURL] on the enclosing object.
func RecordServerURL(w *Walker, parent *Object) error {
	parent.Flags |= HasServerURL
	return w.addFetch("POST")
}

// addFetch adds the URL in the latest string to the request's Fetches, unless it is there already.
func (w *Walker) addFetch(method string) error {
	switch {
	case w.lexer.Truncated():
		return model.TooLarge(model.MaxText>>10, "KiB in a URL")
	case w.lexer.LoneSurrogates > 0:
		return errUnprintable
	}
	fetch, err := parseFetch(method, w.lexer.Text)
	if err != nil {
		return err
	}

	if w.fetched[fetch] {
		return nil
	}
	size := len(fetch.Target.Host.String()) + len(fetch.Path)
	switch {
	case len(w.request.Fetches) == model.MaxFetches:
		return model.TooLarge(model.MaxFetches, "URLs to fetch")
	case w.urlBytes+size > model.MaxURLBytes:
		return model.TooLarge(model.MaxURLBytes>>10, "KiB in the hosts and paths of its URLs")
	}
	w.fetched[fetch] = true
	w.urlBytes += size
	w.request.Fetches = append(w.request.Fetches, fetch)
	return nil
}

// isDataURL reports whether url carries its own content and names no host.
func isDataURL(url []byte) bool {
	rest, ok := cutPrefixFold(url, "data:")
	return ok && !bytes.HasPrefix(rest, []byte("/"))
}

// parseFetch is stricter than net/url. It accepts only a URL in which every parser finds the same host.
func parseFetch(method string, url []byte) (model.Fetch, error) {
	if bytes.ContainsFunc(url, func(r rune) bool { return r == ' ' || r == '\\' || !unicode.IsPrint(r) }) {
		return model.Fetch{}, errors.New("a URL has a space, a backslash or a control character")
	}
	rest, secure := cutPrefixFold(url, "https://")
	defaultPort := uint16(443)
	if !secure {
		var ok bool
		rest, ok = cutPrefixFold(url, "http://")
		if !ok {
			return model.Fetch{}, errors.New("a URL is not an absolute http, https or data URL")
		}
		defaultPort = 80
	}

	// Some parsers look for a user name even after a ? or a #.
	if bytes.ContainsRune(beforeAny(rest, "/"), '@') {
		return model.Fetch{}, errors.New("a URL has a user name")
	}
	rest = beforeAny(rest, "?#")
	authority := beforeAny(rest, "/")
	if bytes.ContainsRune(authority, '%') {
		return model.Fetch{}, errors.New("a URL has a percent sign in its host")
	}
	target, err := allowlist.ParseTarget(string(authority), defaultPort)
	if err != nil {
		return model.Fetch{}, fmt.Errorf("in a URL, %w", err)
	}
	path := cmp.Or(string(rest[len(authority):]), "/")
	return model.Fetch{Method: method, Target: target, Secure: secure, Path: path}, nil
}

func cutPrefixFold(p []byte, prefix string) (rest []byte, found bool) {
	if len(p) < len(prefix) || !bytes.EqualFold(p[:len(prefix)], []byte(prefix)) {
		return p, false
	}
	return p[len(prefix):], true
}

// beforeAny returns p up to the first occurrence of one of chars.
func beforeAny(p []byte, chars string) []byte {
	if i := bytes.IndexAny(p, chars); i >= 0 {
		return p[:i]
	}
	return p
}
