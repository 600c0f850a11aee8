package filter

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

var (
	errReplyEndedEarly = errors.New("the body ended early")
	errBodyFraming     = errors.New("its body is not framed as its headers say")
)

// headPatience is how long the head of a reply waits for its body, so that mostly the two
// leave in one write. That of a stream does not wait, and no byte of a body ever does.
const headPatience = time.Millisecond

// silentLog is for ReverseProxy, whose messages may quote a reply unmasked.
var silentLog = log.New(io.Discard, "", 0)

// forwardingHeaders are dropped by ReverseProxy, but are the client's to send.
var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// A forwarding is an exchange that is carried as parsed HTTP, in cleartext or
// intercepted. ReverseProxy reports to it through callbacks.
type forwarding struct {
	*exchange
	reply    *reply
	progress progress
	switched *http.Response // the origin's 101, with its connection as the body
	err      error
	head     *tab  // for the reply's, while that arrives
	window   int64 // what is kept of the session's memory for a reply over h2
}

// progress is how far the transport has come with a request.
type progress int

const (
	unsent     progress = iota
	connecting          // which includes verifying the origin's certificate
	connected
)

// serveRequest admits a request and forwards it.
func (x *exchange) serveRequest(w http.ResponseWriter, r *http.Request) {
	x.client.requests.Add(1)
	defer x.client.requests.Add(-1)
	ctx, stopWatching := x.watchClient(r)
	defer stopWatching()
	if x.greeting.hasBody {
		x.source, x.body = x.bodyOf(w, r), &peekedBody{ReadCloser: r.Body, controller: http.NewResponseController(w), length: r.ContentLength}
	}
	if err := x.admit(ctx); err != nil {
		refusal := x.refuse(err)
		if refusal.reason == Limit {
			w.Header().Set("Connection", "close")
		}
		refusal.answer(w, x.greeting.to(x.target))
		return
	}

	if x.target.Host == ownHost {
		x.finish(x.answerStatus(w, r))
		return
	}

	if r = x.withPeekedBody(r); x.model != nil {
		r = x.model.withSpooledBody(r)
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(x.model.body.Reader()), nil }
	}
	f := &forwarding{exchange: x, reply: newReply(x, w, r)}
	if err := f.forward(r); err != nil {
		x.refuse(err).answer(w, x.greeting.to(x.target))
	} else if f.switched != nil {
		stopWatching()
		defer f.reply.presence.upgrade()()
		x.finish(f.relayUpgrade(w))
	}
	x.finish(nil)
}

// forward sends r and copies the reply. It returns an error only while the
// client can still be answered. After that, ReverseProxy aborts the handler with
// a panic, so that the client does not take half a reply for the whole.
func (f *forwarding) forward(r *http.Request) error {
	stop := context.AfterFunc(f.ctx, f.reply.interrupt)
	returned := false
	defer func() {
		stop()
		f.reply.close()
		if !returned {
			f.aborted(r)
		}
	}()

	if p := f.reply.presence; p != nil {
		defer context.AfterFunc(p.finished, f.meter.HalfClosed)()
	}

	r = r.WithContext(f.reply.body.ctx)
	r.Body = f.reply.body
	defer f.freeWindow()
	proxy := httputil.ReverseProxy{
		Transport:      f,
		Rewrite:        f.rewrite,
		ModifyResponse: f.inspect,
		ErrorHandler:   func(_ http.ResponseWriter, _ *http.Request, err error) { f.fail(err) },
		FlushInterval:  headPatience,
		BufferPool:     replyBuffers,
		ErrorLog:       silentLog,
	}
	proxy.ServeHTTP(f.reply, r)
	if f.err == nil && f.reply.length < 0 && f.wasCut() {
		panic(http.ErrAbortHandler) // an origin may answer our hanging up with a clean end
	}
	returned = true
	return f.err
}

// wasCut reports whether the filter has ended the request, and not its client.
func (f *forwarding) wasCut() bool {
	cause := context.Cause(f.ctx)
	return f.switched == nil && cause != nil && (!errors.Is(cause, context.Canceled) || f.filter.running.Err() != nil)
}

func (f *forwarding) aborted(r *http.Request) {
	f.finish(f.reply.failure())
	if !r.ProtoAtLeast(1, 1) { // whose bodies end with the connection
		relay.Abort(f.client)
	}
}

// rewrite points the request at the checked target, and otherwise undoes what
// ReverseProxy changes in it.
func (f *forwarding) rewrite(pr *httputil.ProxyRequest) {
	in, out := pr.In, pr.Out
	out.URL.RawQuery, out.Trailer = in.URL.RawQuery, in.Trailer
	if f.reply.body.expectation != nil && out.Header["Expect"] == nil {
		out.Header.Set("Expect", "100-continue")
	}
	if f.swap != nil {
		f.swap.Apply(out)
		return
	}

	out.URL.Scheme, out.URL.Host = "http", f.target.String()
	defaultPort := httpPort
	if f.greeting.kind == KindIntercepted {
		out.URL.Scheme, defaultPort = "https", httpsPort
	}
	out.Host = out.URL.Host
	if !strings.EqualFold(f.greeting.authority, out.Host) { // a stated port may be signed
		out.Host = strings.TrimSuffix(out.Host, ":"+strconv.Itoa(defaultPort))
	}
	for _, name := range forwardingHeaders {
		if values, ok := in.Header[name]; ok && !httpguts.HeaderValuesContainsToken(in.Header["Connection"], name) {
			out.Header[name] = values
		}
	}
	// With a body, the transport could still be reading it when the connection is
	// taken over. And a path rule allows no protocol but the one that it names.
	unruled := f.verdict.ByPath && f.query.Method != allowlist.WebSocket
	if in.ContentLength != 0 || carriesHTTP(out.Header.Get("Upgrade")) || unruled {
		out.Header.Del("Upgrade") // an origin is always free to ignore it
		out.Header.Del("Connection")
	}
}

func (f *forwarding) connected(conn net.Conn, h2 bool) {
	f.progress = connected
	if e := f.reply.body.expectation; e != nil {
		time.AfterFunc(continueTimeout, e.meet) // many origins ignore Expect
	}
	f.record.Address = netip.AddrPort{}
	if origin, ok := relay.Find[*originConn](conn); ok {
		f.record.Address = origin.address.AddrPort()
	}
	if pooled, ok := relay.Find[*pooledConn](conn); ok {
		if pooled.used.Store(true); !h2 {
			pooled.head.Store(f.head)
		}
	}
	if f.swap != nil {
		f.record.Credential = f.swap.Credential()
		f.expectReply()
	}
}

func speaksH2(conn net.Conn) bool {
	secure, ok := conn.(*tls.Conn)
	return ok && secure.ConnectionState().NegotiatedProtocol == "h2"
}

// inspect sees each final reply before the client does.
func (f *forwarding) inspect(res *http.Response) error {
	if err := f.tab.add(replyWeight(res, f.record.Credential != "")); err != nil {
		return err
	}
	if f.swap != nil {
		if err := f.swap.MaskReply(res); err != nil {
			return unmaskable(f.target, err)
		}
	}
	if f.askedForCertificate.Load() {
		f.noteCertificateRequest(res)
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		return f.takeUpgrade(res)
	}
	if res.StatusCode < http.StatusOK {
		return errors.New("its status is invalid")
	}
	if f.verdict.ByPath && f.query.Method == allowlist.WebSocket && res.StatusCode < http.StatusMultipleChoices {
		if verdict := f.session.Rules.Decide(asRead(f.query)); verdict.Action != allowlist.Allow {
			f.record.NeededRule = verdict.Rule.String()
			return notAWebSocket(f.session.Name, f.target, verdict.Rule)
		}
	}
	if body := f.reply.body; !body.finished.Load() {
		body.answered(res.StatusCode)
		res.Body = earlyReplyBody{res.Body, body.abandon}
	}
	f.watchReply(res)
	f.record.Status, f.reply.length = res.StatusCode, res.ContentLength
	_ = f.save() // shows the status while the body streams; begin's record vouches for it
	return nil
}

func (f *forwarding) fail(err error) {
	_, explained := errors.AsType[*refusal](err)
	switch {
	case f.switched != nil:
		// takeUpgrade stopped ReverseProxy on purpose.
	case explained || f.ctx.Err() != nil:
		f.err = err
	case f.progress == unsent:
		f.err = malformed(errors.New("its method or one of its headers cannot be sent on"))
	case f.reply.body.truncated.Load(), f.reply.clientGone():
		f.err = errClientLeft
	case f.reply.body.broken.Load():
		f.err = malformed(errBodyFraming)
	case f.lacksClientCertificate(err):
		f.reply.Header().Set("Connection", "close") // only a new connection can be a tunnel
		f.err = originWantsCertificate(f.target, f.offerTunnel(), err)
	case f.failedInHandshake(err):
		f.err = originNotVerified(f.target, err)
	default:
		f.err = err
	}
}

// failedInHandshake relies on the dialer, which explains its own failures.
func (f *forwarding) failedInHandshake(err error) bool {
	_, explained := errors.AsType[*refusal](err)
	return !explained && f.ctx.Err() == nil && f.progress == connecting && f.greeting.kind == KindIntercepted
}
