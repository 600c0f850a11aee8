package model

import (
	"bytes"
	"errors"
	"fmt"
	"unicode"

	"github.com/sandstile/sandstile/allowlist"
)

func cutPrefixFold(p []byte, prefix string) (rest []byte, found bool) {
	if len(p) < len(prefix) || !bytes.EqualFold(p[:len(prefix)], []byte(prefix)) {
		return p, false
	}
	return p[len(prefix):], true
}

// isDataURL reports whether url carries its content, and names no host.
func isDataURL(url []byte) bool {
	rest, ok := cutPrefixFold(url, "data:")
	return ok && !bytes.HasPrefix(rest, []byte("/"))
}

// parseFetch accepts only a URL in which every parser finds the same host.
func parseFetch(method string, url []byte) (Fetch, error) {
	if bytes.ContainsFunc(url, func(r rune) bool { return r == ' ' || r == '\\' || !unicode.IsPrint(r) }) {
		return Fetch{}, errors.New("a URL has a space, a backslash or a control character")
	}
	fetch, port := Fetch{Method: method, Path: "/"}, uint16(443)
	if url, fetch.Secure = cutPrefixFold(url, "https://"); !fetch.Secure {
		var ok bool
		if url, ok = cutPrefixFold(url, "http://"); !ok {
			return Fetch{}, errors.New("a URL is not an absolute http, https or data URL")
		}
		port = 80
	}

	// Some parsers look for a user name past a ? or a #.
	if bytes.ContainsRune(before(url, "/"), '@') {
		return Fetch{}, errors.New("a URL has a user name")
	}
	url = before(url, "?#")
	authority := before(url, "/")
	if bytes.ContainsRune(authority, '%') {
		return Fetch{}, errors.New("a URL has a percent sign in its host")
	}
	var err error
	if fetch.Target, err = allowlist.ParseTarget(string(authority), port); err != nil {
		return Fetch{}, fmt.Errorf("in a URL, %w", err)
	}
	if path := url[len(authority):]; len(path) > 0 {
		fetch.Path = string(path)
	}
	return fetch, nil
}

// before returns p up to the first of chars.
func before(p []byte, chars string) []byte {
	if i := bytes.IndexAny(p, chars); i >= 0 {
		return p[:i]
	}
	return p
}
