package filter

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/httpserver"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// newProxy registers the pipeline's stages as goproxy's request and CONNECT handlers. goproxy runs
// them in order, and writes the response of the one that refuses. The last handler of each chain
// takes an allowed request over, so goproxy never dials. docs/architecture.md says why.
func newProxy(log *zap.Logger) *goproxy.ProxyHttpServer {
	// goproxy's constructor is not used, because it takes an upstream proxy from the environment.
	errOwnDial := errors.New("only the filter's dialer may dial")
	proxy := &goproxy.ProxyHttpServer{
		Logger:                 zap.NewStdLog(log),
		KeepDestinationHeaders: true,
		ConnectDial:            func(string, string) (net.Conn, error) { return nil, errOwnDial },
		Tr:                     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errOwnDial }},
	}
	for _, stage := range pipeline.all {
		proxy.OnRequest().DoFunc(requestHandler(stage))
		proxy.OnRequest().HandleConnectFunc(connectHandler(stage))
	}
	proxy.OnRequest().DoFunc(func(r *http.Request, _ *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		t := transactionOf(r)
		if err := forward(t); err != nil {
			return r, refusalResponse(t, t.refuse(err))
		}
		return r, alreadyAnswered
	})
	proxy.OnRequest().HandleConnectFunc(func(host string, ctx *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return hijackConnect(transactionOf(ctx.Req), nil), host
	})
	return proxy
}

func requestHandler(stage stage) goproxy.FuncReqHandler {
	return func(r *http.Request, _ *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		t := transactionOf(r)
		if err := stage(t.exchange.Context(), t); err != nil {
			return r, refuseRequest(t, err)
		}
		return r, nil
	}
}

func connectHandler(stage stage) goproxy.FuncHttpsHandler {
	return func(host string, ctx *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		t := transactionOf(ctx.Req)
		err := stage(t.exchange.Context(), t)
		switch {
		case err == nil:
			return nil, host
		case opensTunnel(t):
			return hijackConnect(t, err), host
		}
		ctx.Resp = refuseRequest(t, err) //nolint:bodyclose // goproxy closes it.
		return goproxy.RejectConnect, host
	}
}

// opensTunnel reports whether a request is a CONNECT whose connection the filter takes over.
// Without a session the connection stays with the server, so that the client can try again with a
// password. Inside another CONNECT it may be an HTTP/2 stream, which cannot be taken over.
func opensTunnel(t *transaction) bool { return t.request.isConnect() && t.session != nil }

func hijackConnect(t *transaction, refused error) *goproxy.ConnectAction {
	return &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: func(_ *http.Request, conn net.Conn, _ *goproxy.ProxyCtx) {
		t.exchange, t.watcher = nil, nil // A tunnel must not keep the HTTP request in memory.
		serveConnect(t, conn, refused)
	}}
}

// refuseRequest finishes a request that a stage has refused, and returns its response.
func refuseRequest(t *transaction, err error) *http.Response {
	r := t.refuse(err)
	// After a refused CONNECT, only a new connection is decided anew.
	if outer := t.request.outer; r.reason == Limit || outer != nil && outer.refusal != nil {
		t.exchange.Writer.Header().Set("Connection", "close")
	}
	return refusalResponse(t, r)
}

func refusalResponse(t *transaction, r *refusal) *http.Response {
	to := t.request.forInject()
	switch outer := t.request.outer; {
	case t.session == nil:
		to.Target = allowlist.Target{} // A 407 must not be rendered like an AI provider's error.
	case outer != nil && outer.refusal != nil:
		to.Target = outer.target
	}
	if r.status == http.StatusForbidden && showsOnlyStatusLine(to.Header) {
		// net/http lets nobody choose the words of the status line. HTTP/2 has none, and there this fails.
		if conn, err := t.exchange.Hijack(); err == nil {
			defer conn.Close()
			netconn.WriteFinal(conn, renderLastHTTP(r, to.Target.Host))
			return alreadyAnswered
		}
	}
	t.exchange.LimitAnswerTime()
	return renderHTTP(r, to)
}

// alreadyAnswered ends goproxy's request chain for a request whose response has been written. It
// is to requests what ConnectHijack is to a CONNECT.
var alreadyAnswered = &http.Response{Body: http.NoBody}

// A responseWriter lets goproxy write any response but alreadyAnswered.
type responseWriter struct{ http.ResponseWriter }

func (w responseWriter) WriteHeader(status int) {
	if status != alreadyAnswered.StatusCode {
		w.ResponseWriter.WriteHeader(status)
	}
}

// A tunnelWriter lets goproxy hijack a connection. Unlike goproxy's own, the connection still has
// the bytes that arrived along with the CONNECT.
type tunnelWriter struct {
	http.ResponseWriter
	exchange *httpserver.Exchange
}

func (w tunnelWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, err := w.exchange.Hijack()
	return conn, new(bufio.ReadWriter), err
}

type transactionKey struct{}

func transactionOf(r *http.Request) *transaction {
	return r.Context().Value(transactionKey{}).(*transaction)
}

// absoluteURL stands in for every request's URL, because goproxy runs its handlers only for an
// absolute one. The stages take the target from the transaction.
var absoluteURL = &url.URL{Scheme: "http", Host: "unused.invalid"}

// An httpHandler gets the HTTP requests of one client, whether they come straight from the sandbox
// or from inside a CONNECT. It implements [httpserver.Handler].
type httpHandler struct {
	client *client
	proxy  *goproxy.ProxyHttpServer
}

func (h httpHandler) Serve(e *httpserver.Exchange) {
	c := h.client
	session := c.identify(basicPassword(e.Request.Header.Get("Proxy-Authorization")))
	t := newTransaction(c, session, newHTTPRequest(e.Request, c.protocol, c.outer))
	defer t.finishAfterPanic()
	t.exchange, t.watcher = e, e
	if session != nil {
		t.limitErr = e.Reserve(session.limits)
	}

	var w http.ResponseWriter = responseWriter{e.Writer}
	if opensTunnel(t) {
		w = tunnelWriter{e.Writer, e}
	}
	r := e.Request.WithContext(context.WithValue(e.Context(), transactionKey{}, t))
	r.URL = absoluteURL
	h.proxy.ServeHTTP(w, r)
}

func (h httpHandler) RefuseUnparsed(conn net.Conn, unparsed httpserver.Unparsed) {
	c, tasks := h.client, h.client.shared.tasks
	if !tasks.Enter() {
		return
	}
	defer tasks.Done()

	r := malformed(errors.New("its request line or headers are not valid HTTP/1.1"))
	if unparsed.TooLarge {
		r = headersTooLarge()
	}
	var host allowlist.Host
	if session := cmp.Or(c.identify(basicPassword(unparsed.ProxyAuthorization)), c.joined.Load()); session != nil {
		// The request cannot pass. It goes through the pipeline all the same, so that a reserved
		// address is recorded as such, however it was spelled.
		t := newTransaction(c, session, newUnparsedRequest(unparsed.Method, unparsed.Target, c.protocol, c.outer, r))
		r, host = t.refuse(pipeline.run(tasks.Running(), t)), t.request.target.Host
	}
	netconn.WriteFinal(conn, renderLastHTTP(r, host))
}

func (h httpHandler) RecordRejected() {
	c, tasks := h.client, h.client.shared.tasks
	if !tasks.Enter() {
		return
	}
	defer tasks.Done()
	t := newTransaction(c, c.identify(""), newRejectedRequest(c.outer))
	t.finish(malformed(errors.New("its path or headers are not valid in h2, or are too large")))
}
