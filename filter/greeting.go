package filter

import (
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
)

// A greeting is what a request asks for, as the sandbox spelled it. Nothing in
// it has been checked.
type greeting struct {
	kind        Kind
	method      string
	authority   string
	defaultPort uint16
	path        string // the bytes received, which are the bytes forwarded
	query       string // with its "?"
	form        form
	header      http.Header // nil unless its form is HTTP
	hasBody     bool
	http1       bool
	problem     *refusal // found while reading it; reported unless the host is reserved
}

// A form is how a greeting came, and so how it is answered.
type form int

const (
	httpForm form = iota
	socksForm
	helloForm
)

func (c *client) readGreeting(r *http.Request) greeting {
	g := c.splitRequestLine(r.Method, r.RequestURI, r.Host)
	g.header, g.hasBody, g.http1 = r.Header, r.ContentLength != 0, r.ProtoMajor == 1
	if size, _ := measureHead(r); size > maxHeadSize {
		g.problem = headTooLarge()
	}
	return g
}

// splitRequestLine reads the forms of RFC 9112, section 3.2. It works on the
// raw target, since net/url decodes and drops parts of it.
func (c *client) splitRequestLine(method, target, hostHeader string) greeting {
	in := c.inside
	g := greeting{kind: KindHTTP, method: method, authority: hostHeader, defaultPort: httpPort}
	if in != nil {
		g.kind, g.defaultPort = in.kind, in.target.Port
		if g.authority == "" { // HTTP/1.0
			g.authority = in.target.String()
		}
	}
	flaw := func(problem string) { g.problem = malformed(errors.New(problem)) }

	scheme, rest, absolute := strings.Cut(target, "://")
	switch {
	case method == http.MethodConnect && in == nil:
		return greeting{kind: KindTunnel, method: method, authority: target}
	case method == http.MethodConnect:
		flaw("a CONNECT cannot hold another")
		return g
	case strings.HasPrefix(target, "/") || target == "*" || !absolute:
		if in == nil && c.protocol == Proxy {
			flaw("a request to a proxy needs a whole URL")
		}
	default:
		end := strings.IndexAny(rest+"/", "/?")
		g.authority, target = rest[:end], "/"+strings.TrimPrefix(rest[end:], "/")
		switch strings.ToLower(scheme) {
		case "http":
			g.kind, g.defaultPort = KindHTTP, httpPort
		case "https":
			g.kind, g.defaultPort = KindIntercepted, httpsPort
		default:
			flaw("the URL's scheme is neither http nor https")
		}
	}

	// An h2 path can hold a space, which would split an HTTP/1 request line.
	if !strings.HasPrefix(target, "/") && target != "*" || strings.Contains(target, " ") {
		flaw("the path must start with a slash and hold no space")
		return g
	}
	g.path, _, _ = strings.Cut(target, "?")
	g.query = target[len(g.path):]
	return g
}

// to returns g as a request to the target that its authority was parsed into.
func (g greeting) to(target allowlist.Target) inject.Request {
	return inject.Request{Target: target, Method: g.method, Path: g.path, Header: g.header, HasBody: g.hasBody}
}

// connectHeader returns the header of a CONNECT, or nil for any other greeting.
func (g greeting) connectHeader() http.Header {
	if g.kind != KindTunnel {
		return nil
	}
	return g.header
}

// queryFor returns what the rules are asked about g. Any CONNECT could be parsed.
func (g greeting) queryFor(target allowlist.Target, s *activeSession) allowlist.Query {
	q := allowlist.Query{Target: target, Need: s.need(target.Host), Parsed: g.kind == KindTunnel}
	if !q.Parsed {
		q.Method, q.Path, q.Inspected = g.to(target).RuleMethod(), g.path, s.Inspect
		q.Read, _ = g.classify(q.Method)
	}
	return q
}

// url returns a URL, with no scheme or host yet, that net/http sends as the
// path and query that were received.
func (g greeting) url() *url.URL {
	query, hasQuery := strings.CutPrefix(g.query, "?")
	u := &url.URL{Opaque: g.path, RawQuery: query, ForceQuery: hasQuery}
	if strings.HasPrefix(g.path, "//") {
		// As Opaque, it would be sent as a host. This way only bytes that no URL
		// may hold are escaped.
		u.Path, _ = url.PathUnescape(g.path) // net/http has checked the escapes
		u.Opaque, u.RawPath = "", escape(g.path, math.MaxInt, isURLPathByte)
	}
	return u
}

func isURLPathByte(b byte) bool {
	return ' ' < b && b <= '~' && strings.IndexByte("\"#<>?\\^`{|}", b) < 0
}

func measureHead(r *http.Request) (size, lines int) {
	size, lines = measureHeader(r.Header)
	return size + len(r.Method) + len(r.RequestURI) + len(r.Host), lines
}

func measureHeader(header http.Header) (size, lines int) {
	for name, values := range header {
		lines += len(values)
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size, lines
}

// withoutUserinfo keeps a password in a URL out of the record.
func withoutUserinfo(authority string) string {
	return authority[strings.LastIndexByte(authority, '@')+1:]
}
