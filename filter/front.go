package filter

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

type exchangeKey struct{} // to the request's *exchange

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// newDispatcher sets goproxy up to tell CONNECT from the rest and to do nothing
// else. Its constructor is not used, since that takes a proxy from the
// environment, and its own ways to dial are closed.
func (f *Filter) newDispatcher() *goproxy.ProxyHttpServer {
	errOwnDial := errors.New("only the filter's dialer may dial")
	dispatcher := &goproxy.ProxyHttpServer{
		Logger:      zap.NewStdLog(f.log),
		ConnectDial: func(string, string) (net.Conn, error) { return nil, errOwnDial },
		Tr: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errOwnDial },
		},
		NonproxyHandler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			exchangeOf(r.Context()).serveRequest(w, r)
		}),
	}
	dispatcher.OnRequest().HandleConnectFunc(func(host string, proxy *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		x := exchangeOf(proxy.Req.Context())
		carrier := x.serveConnect(proxy.Req.Context())
		hijack := func(_ *http.Request, conn net.Conn, _ *goproxy.ProxyCtx) { x.carry(conn, carrier) }
		return &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: hijack}, host
	})
	return dispatcher
}

// serveHTTP is where every request that net/http can parse starts its way,
// whether it came straight from a sandbox or from inside a CONNECT.
func (f *Filter) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !f.enter() {
		panic(http.ErrAbortHandler)
	}
	defer f.tasks.done()
	conn := r.Context().Value(connKey{}).(servedConn)
	c := clientOf(conn)
	g := c.readGreeting(r)
	session := c.identify(passwordIn(r.Header.Get("Proxy-Authorization")))
	tab := session.openTab(requestWeight(r))
	defer conn.handle(w, r, tab)()

	switch {
	case session == nil:
		c.expectPassword()
		c.noSession().answer(w, g.to(allowlist.Target{}))
		return
	case c.inside != nil && c.inside.refusal != nil:
		w.Header().Set("Connection", "close") // the next request is decided anew
		c.inside.refusal.answer(w, g.to(c.inside.target))
		return
	}

	x := newExchange(c, session, g)
	defer x.finishUnlessCarried()
	x.setTab(tab)
	if r.ProtoMajor == 2 {
		defer x.countStream()()
	}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	r.URL = x.greeting.url() // with no scheme, or goproxy would forward it itself
	if r.Method == http.MethodConnect {
		if c.inside != nil {
			x.serveRequest(w, r) // to be refused; an h2 stream cannot be taken over
			return
		}
		w = hijacker{w}
	}
	f.dispatcher.ServeHTTP(w, r)
}

// A hijacker hands over a connection that still has the bytes which arrived
// along with the request.
type hijacker struct {
	http.ResponseWriter
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	if h1, ok := conn.(*h1Conn); ok {
		conn = h1.Conn
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	conn = relay.Prefixed(conn, bytes.Clone(early))
	buffered.Reader.Reset(conn)
	return conn, buffered, nil
}
