package server

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// newTokenTransport returns the way out for the requests with which credentials get tokens from their
// clouds. Those are the operator's own, so no rule applies to them, but a company's proxy and roots do.
// Plain HTTP is only for an instance's or a container's metadata, which no proxy could reach.
func newTokenTransport(proxy *url.URL, noProxy []string, roots *x509.CertPool) *http.Transport {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableKeepAlives: true}
	if proxy != nil {
		proxyFor := (&httpproxy.Config{HTTPSProxy: proxy.String(), NoProxy: strings.Join(noProxy, ",")}).ProxyFunc()
		transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) }
	}
	return transport
}

// setTokenTransport makes c's credentials use c's upstream settings. A reload shares credentials between
// the old configuration and the new one.
func (c loadedConfig) setTokenTransport() {
	transport := newTokenTransport(c.proxyURL, c.NoProxy, c.originRoots)
	for _, credential := range c.loadedCredentials {
		credential.SetTransport(transport)
	}
}
