package filter

import (
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/reads"
	"github.com/sandstile/sandstile/inject"
)

const (
	httpPort  = 80
	httpsPort = 443
)

// A request is what a sandbox asks for, in whichever protocol. It is a value that never changes
// after one of this file's constructors has returned it. Nothing in it has been allowed yet.
type request struct {
	wire   wireProtocol
	kind   Kind
	method string

	authority string           // as the sandbox spelled it
	target    allowlist.Target // the authority in canonical form, which every check uses
	targetErr error            // why there is no target

	path    string // the bytes that were received, which are also the bytes that are forwarded
	query   string // with its "?"
	header  http.Header
	hasBody bool
	http2   bool

	// outer is the CONNECT inside which the request arrived, or nil.
	outer *outerConnect
	// problem was found while reading the request. It is reported unless the target is reserved.
	problem *refusal
}

// A wireProtocol is how a request arrived, and so how it is answered.
type wireProtocol int

const (
	wireHTTP wireProtocol = iota
	wireSOCKS
	wireTLS
)

// An outerConnect is a CONNECT inside which further requests arrive. They belong to its session,
// and must agree with its target and kind. It never changes.
type outerConnect struct {
	session *activeSession
	target  allowlist.Target
	kind    Kind
	// refusal is set if the CONNECT was refused. It is then the answer to every request.
	refusal *refusal
}

// newConnectRequest returns a request for a tunnel. problem may be nil.
func newConnectRequest(wire wireProtocol, authority string, problem *refusal) request {
	r := request{wire: wire, kind: KindTunnel, method: http.MethodConnect, authority: authority, problem: problem}
	r.target, r.targetErr = allowlist.ParseTarget(authority, 0)
	return r
}

// newHTTPRequest returns the request that r makes on a listener of that protocol.
func newHTTPRequest(r *http.Request, listener Protocol, outer *outerConnect) request {
	req := parseRequestLine(r.Method, r.RequestURI, r.Host, listener, outer)
	req.header, req.hasBody, req.http2 = r.Header, r.ContentLength != 0, r.ProtoMajor == 2
	if size, _ := limits.MeasureRequest(r); size > limits.MaxHeaderSize {
		req.problem = headersTooLarge()
	}
	return req
}

// newUnparsedRequest returns a request that has a problem, and of which only the first line is known.
func newUnparsedRequest(method, requestTarget string, listener Protocol, outer *outerConnect, problem *refusal) request {
	req := parseRequestLine(method, requestTarget, "", listener, outer)
	req.problem = problem
	return req
}

// newRejectedRequest returns a request of which nothing is known but the CONNECT that it came in.
func newRejectedRequest(outer *outerConnect) request {
	return request{kind: outer.kind, target: outer.target, outer: outer}
}

// newURLRequest returns a request without a body, for an absolute URL.
func newURLRequest(method, url string, header http.Header) request {
	req := parseRequestLine(method, url, "", Proxy, nil)
	req.header = header
	return req
}

// newFetchRequest returns the request that a provider would send for a URL in a model request.
func newFetchRequest(fetch inject.Fetch) request {
	req := request{kind: KindHTTP, method: fetch.Method, target: fetch.Target, path: fetch.Path}
	if fetch.Secure {
		req.kind = KindIntercepted
	}
	return req
}

// parseRequestLine reads the forms of RFC 9112, section 3.2. It works on the raw request target,
// because net/url decodes and drops parts of it.
func parseRequestLine(method, requestTarget, hostHeader string, listener Protocol, outer *outerConnect) request {
	if method == http.MethodConnect && outer == nil {
		return newConnectRequest(wireHTTP, requestTarget, nil)
	}
	r := request{kind: KindHTTP, method: method, authority: hostHeader, outer: outer}
	defaultPort := uint16(httpPort)
	if outer != nil {
		r.kind, defaultPort = outer.kind, outer.target.Port
		if hostHeader == "" { // HTTP/1.0 needs none.
			r.authority = outer.target.String()
		}
	}

	var problem string
	scheme, rest, absolute := strings.Cut(requestTarget, "://")
	if absolute && !strings.HasPrefix(requestTarget, "/") && method != http.MethodConnect {
		end := strings.IndexAny(rest+"/", "/?")
		r.authority, requestTarget = rest[:end], "/"+strings.TrimPrefix(rest[end:], "/")
		switch strings.ToLower(scheme) {
		case "http":
			r.kind, defaultPort = KindHTTP, httpPort
		case "https":
			r.kind, defaultPort = KindIntercepted, httpsPort
		default:
			problem = "the URL's scheme is neither http nor https"
		}
	} else if outer == nil && listener == Proxy {
		problem = "a request to a proxy needs a whole URL"
	}

	switch {
	case method == http.MethodConnect:
		problem = "a CONNECT cannot hold another"
	case !strings.HasPrefix(requestTarget, "/") && requestTarget != "*",
		strings.Contains(requestTarget, " "): // HTTP/2 allows a space, but it would split an HTTP/1 request line.
		problem = "the path must start with a slash and hold no space"
	default:
		r.path, _, _ = strings.Cut(requestTarget, "?")
		r.query = requestTarget[len(r.path):]
	}
	if problem != "" {
		r.problem = malformed(errors.New(problem))
	}
	r.target, r.targetErr = allowlist.ParseTarget(r.authority, defaultPort)
	return r
}

// asConnect returns the CONNECT that a client would send before r. Its port defaults to 443.
func (r request) asConnect() request {
	connect := newConnectRequest(wireHTTP, r.authority, nil)
	connect.target, connect.targetErr = allowlist.ParseTarget(r.authority, httpsPort)
	return connect
}

// withoutHeader returns a copy that does not keep the header in memory, for a long-lived tunnel.
func (r request) withoutHeader() request {
	r.header = nil
	return r
}

func (r request) isConnect() bool { return r.kind == KindTunnel }

// forInject returns r as package inject describes a request.
func (r request) forInject() inject.Request {
	return inject.Request{Target: r.target, Method: r.method, Path: r.path, Query: strings.TrimPrefix(r.query, "?"), Header: r.header, HasBody: r.hasBody}
}

// forKeyring is like forInject, but also says whether r is known to only fetch.
func (r request) forKeyring(isRead bool) inject.Request {
	described := r.forInject()
	described.Read = isRead
	return described
}

// classify reports whether r only fetches, when rules call its method ruleMethod. If that depends
// on its body, it returns false and the check for the body.
func (r request) classify(ruleMethod string) (isRead bool, check reads.BodyCheck) {
	for _, protocol := range r.header["Upgrade"] {
		if !upgradesToHTTP(protocol) { // Such an offer is removed, but any other opens a two-way channel.
			return false, nil
		}
	}
	return reads.Classify(reads.Request{Method: ruleMethod, Path: r.path, Query: r.query, Header: r.header, HasBody: r.hasBody})
}

// upgradesToHTTP reports whether an Upgrade header offers a protocol in which further requests
// could go out unchecked.
func upgradesToHTTP(upgrade string) bool {
	for protocol := range strings.SplitSeq(strings.ToLower(upgrade), ",") {
		switch name, _, _ := strings.Cut(strings.TrimSpace(protocol), "/"); name {
		case "h2c", "h2", "http", "tls":
			return true
		}
	}
	return false
}

// url returns a URL, still without scheme and host, for which net/http sends the very path and
// query that were received.
func (r request) url() *url.URL {
	query, hasQuery := strings.CutPrefix(r.query, "?")
	u := &url.URL{Opaque: r.path, RawQuery: query, ForceQuery: hasQuery}
	if strings.HasPrefix(r.path, "//") {
		// In Opaque, such a path would be sent as a host. In RawPath, only the bytes that no URL may
		// hold need escaping.
		u.Path, _ = url.PathUnescape(r.path) // net/http has already checked the escapes.
		u.Opaque, u.RawPath = "", percentEncode(r.path, math.MaxInt, isURLPathByte)
	}
	return u
}

func isURLPathByte(b byte) bool {
	return ' ' < b && b <= '~' && strings.IndexByte("\"#<>?\\^`{|}", b) < 0
}
