package server

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/sandstile/sandstile/internal/files/textfile"
	"github.com/sandstile/sandstile/internal/server/config"
)

// readProxyURL returns upstream.proxy with the password from upstream.proxy_password_file, if that key
// is set. Its errors never quote the file.
func readProxyURL(c config.Config) (*url.URL, error) {
	if c.ProxyPasswordFile == "" {
		return c.UpstreamProxy, nil
	}
	text, err := textfile.Read(c.ProxyPasswordFile)
	if err != nil {
		return nil, fmt.Errorf("upstream.proxy_password_file: %w", err)
	}
	password := strings.Trim(text, "\n") // A space may be part of a password.
	if password == "" || strings.ContainsFunc(password, unicode.IsControl) {
		return nil, fmt.Errorf("upstream.proxy_password_file: %s must hold the password alone, on one line", c.ProxyPasswordFile)
	}
	proxy := *c.UpstreamProxy
	proxy.User = url.UserPassword(proxy.User.Username(), password)
	return &proxy, nil
}
