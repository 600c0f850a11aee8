package filter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/httpserver"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/filter/internal/upstream"
)

// errUpgradeTaken stops ReverseProxy when the filter relays an upgraded connection by itself.
var errUpgradeTaken = errors.New("the upgrade is relayed by the filter")

// discardLog is for ReverseProxy, whose messages may quote a reply before it is masked.
var discardLog = log.New(io.Discard, "", 0)

// forwardingHeaders are dropped by ReverseProxy, but a client may send them if it wants to.
var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// A forwarder sends an allowed HTTP request to its origin with a ReverseProxy, and copies the reply.
type forwarder struct {
	*transaction
	transfer *httpserver.Transfer // the sandbox's side
	call     *upstream.Call       // the origin's side
	upgraded *http.Response       // the origin's 101, whose body is the connection
	err      error
}

// forward sends a request that has passed the pipeline, and finishes t. It returns an error instead
// only if nothing has been written yet, so that the client can still get a refusal.
func forward(t *transaction) error {
	if t.decision.statusPage {
		t.finish(serveStatusPage(t))
		return nil
	}
	f := newForwarder(t)
	if err := f.roundTrip(); err != nil {
		return err
	}
	if f.upgraded != nil {
		return f.relayUpgrade()
	}
	t.finish(nil)
	return nil
}

func newForwarder(t *transaction) *forwarder {
	options := httpserver.TransferOptions{Meter: t.meter}
	if t.model != nil {
		options.Body = func() io.Reader { return t.model.body.Reader() }
	}
	if swap := t.decision.swap; swap != nil {
		options.MaskHeader = swap.MaskHeader
	}
	f := &forwarder{transaction: t, transfer: t.exchange.NewTransfer(t.ctx, options)}
	f.call = t.session.upstream.NewCall(upstream.CallOptions{
		Target:     t.request.target,
		Backend:    t.decision.backend,
		OfferHTTP2: t.request.http2,
		SlowReply:  t.model != nil,
	}, f)
	return f
}

// roundTrip sends the request and copies the reply. If the reply fails halfway, ReverseProxy aborts
// the handler with a panic, so that the client does not take half a reply for the whole.
func (f *forwarder) roundTrip() error {
	aborted := true
	defer func() {
		f.call.Close()
		f.transfer.Close()
		if !aborted {
			return
		}
		f.finish(f.transfer.ReplyErr())
		if !f.exchange.Request.ProtoAtLeast(1, 1) { // An HTTP/1.0 body ends with its connection.
			f.client.conn.Abort()
		}
	}()

	proxy := httputil.ReverseProxy{
		Transport:      f,
		Rewrite:        f.rewrite,
		ModifyResponse: f.checkResponse,
		ErrorHandler:   func(_ http.ResponseWriter, _ *http.Request, err error) { f.err = f.explain(err) },
		FlushInterval:  -1,
		BufferPool:     httpserver.Buffers,
		ErrorLog:       discardLog,
	}
	r := f.transfer.Request()
	r.URL = f.request.url()
	if f.decision.toBackend() {
		stripForBackend(r, f.decision.query.Method == allowlist.WebSocket)
	}
	proxy.ServeHTTP(f.transfer, r)
	if f.err == nil && !f.transfer.HasLength() && f.wasCutByFilter() {
		panic(http.ErrAbortHandler) // An origin may answer the filter's hanging up with a clean end.
	}
	aborted = false
	return f.err
}

func (f *forwarder) wasCutByFilter() bool {
	cause := context.Cause(f.ctx)
	clientLeft := errors.Is(cause, context.Canceled) && f.session.shared.tasks.Running().Err() == nil
	return f.upgraded == nil && cause != nil && !clientLeft
}

// rewrite points the request at the checked target, and puts the credential on. Apart from that,
// it undoes what ReverseProxy has changed.
func (f *forwarder) rewrite(pr *httputil.ProxyRequest) {
	in, out, d := pr.In, pr.Out, f.decision
	out.URL.RawQuery, out.Trailer = in.URL.RawQuery, in.Trailer
	f.transfer.SetExpect(out.Header)
	if d.swap != nil {
		d.swap.Apply(out)
		return
	}
	f.session.Keys.RemoveStandIns(f.request.target.Host, out.Header)

	scheme, defaultPort := "http", httpPort
	if f.request.kind == KindIntercepted {
		scheme, defaultPort = "https", httpsPort
	}
	out.URL.Scheme, out.URL.Host = scheme, f.request.target.String()
	out.Host = out.URL.Host
	if !strings.EqualFold(f.request.authority, out.Host) { // A port that the client stated may be part of a signature.
		out.Host = strings.TrimSuffix(out.Host, ":"+strconv.Itoa(defaultPort))
	}
	for _, name := range forwardingHeaders {
		if values, ok := in.Header[name]; ok && !httpguts.HeaderValuesContainsToken(in.Header["Connection"], name) {
			out.Header[name] = values
		}
	}
	// An origin is free to ignore Upgrade, so the filter may remove it. With a body, the HTTP client
	// could still be reading when the connection is taken over. A path rule allows only the protocol
	// that it names.
	notInRule := d.verdict.ByPath && d.query.Method != allowlist.WebSocket
	if f.request.hasBody || upgradesToHTTP(out.Header.Get("Upgrade")) || notInRule {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
}

// RoundTrip sends the rewritten request. A signature is added only here, when nothing changes any more.
func (f *forwarder) RoundTrip(out *http.Request) (*http.Response, error) {
	if swap := f.decision.swap; swap != nil {
		var body io.Reader = http.NoBody
		if f.model != nil && f.model.body != nil { // Every body that is signed has been read as a model request.
			body = f.model.body.Reader()
		}
		if err := swap.Sign(out, body, f.decision.backend); err != nil {
			return nil, notSpooled(err)
		}
	}
	return f.call.RoundTrip(out)
}

// Connected implements [upstream.Caller].
func (f *forwarder) Connected(conn *upstream.Conn) {
	f.transfer.Connected()
	f.connectedTo(conn)
	if swap := f.decision.swap; swap != nil {
		f.entry.Credential = swap.Credential()
	}
	if f.model != nil {
		f.model.expectReply(f.decision.swap)
	}
}

// Unprocessed implements [upstream.Caller].
func (f *forwarder) Unprocessed() {
	if f.model != nil {
		f.model.forgetReply()
	}
}

// InterruptBody implements [upstream.Caller].
func (f *forwarder) InterruptBody(cause error) { f.transfer.InterruptBody(cause) }

// NewBodyCopy implements [upstream.Caller].
func (f *forwarder) NewBodyCopy() *spool.Spool {
	return f.session.shared.spools.New(spool.Spare{Quota: f.session.disk(), Taken: &f.session.copiedBytes}, math.MaxInt64)
}

// checkResponse sees each final response before the client does.
func (f *forwarder) checkResponse(res *http.Response) error {
	if err := f.exchange.Memory().Add(limits.ExtraReplyCost(res, f.entry.Credential != "")); err != nil {
		return err
	}
	if swap := f.decision.swap; swap != nil {
		if err := swap.MaskReply(res); err != nil {
			return unmaskable(f.request.target, err)
		}
	}
	if f.decision.toBackend() {
		rewriteLocations(res.Header, f.decision.backend, f.request)
	}
	if f.call.CertificateRequested(nil) {
		f.noteCertificateRequest(res)
	}
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		return f.takeUpgrade(res)
	case res.StatusCode < http.StatusOK:
		return errors.New("its status is invalid")
	}
	if err := f.checkIgnoredUpgrade(res); err != nil {
		return err
	}

	f.transfer.Answered(res)
	if f.model != nil {
		f.model.watchResponse(res)
	}
	f.entry.Status = res.StatusCode
	f.entry.update() // The Network list shows the status while the body streams.
	return nil
}

// noteCertificateRequest is for an origin that has asked for a client certificate, and then answers
// without one. That answer may be a refusal, or a page for anonymous clients.
func (f *forwarder) noteCertificateRequest(res *http.Response) {
	if f.offerTunnel() == "" {
		return
	}
	f.entry.Detail = "The origin asked for a client certificate, and got none. Only a tunnel can carry one."
	if res.StatusCode >= http.StatusBadRequest {
		res.Header.Set("Connection", "close") // Only a new connection can be a tunnel.
	}
}

// checkIgnoredUpgrade drops a plain reply to a request that only a WebSocket rule allows.
func (f *forwarder) checkIgnoredUpgrade(res *http.Response) error {
	q := f.decision.query
	if !f.decision.verdict.ByPath || q.Method != allowlist.WebSocket || res.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	q.Method, q.Read = http.MethodGet, true
	verdict := f.session.Rules.Decide(q)
	if verdict.Action == allowlist.Allow {
		return nil
	}
	f.entry.NeededRule = verdict.Rule.String()
	return notAWebSocket(f.session.Name, f.request.target, verdict.Rule)
}

// explain returns the real cause of an error that ReverseProxy reports.
func (f *forwarder) explain(err error) error {
	switch {
	case f.upgraded != nil:
		return nil // takeUpgrade has stopped ReverseProxy on purpose.
	case refusalOf(f.session.Name, err) != nil, f.ctx.Err() != nil:
		return err
	case !f.call.Attempted():
		return malformed(errors.New("its method or one of its headers cannot be sent on"))
	case f.transfer.RequestErr() != nil:
		return f.transfer.RequestErr()
	case f.call.CertificateRequested(err):
		f.transfer.Header().Set("Connection", "close") // Only a new connection can be a tunnel.
		return originWantsCertificate(f.request.target, f.offerTunnel(), err)
	case upstream.HandshakeFailure(err) != nil:
		return originNotVerified(f.request.target, upstream.HandshakeFailure(err))
	}
	return err
}

// takeUpgrade takes a 101 away from ReverseProxy, whose own relay loses the bytes that the client
// sent early and hides how the connection ended.
func (f *forwarder) takeUpgrade(res *http.Response) error {
	asked := res.Request.Header.Get("Upgrade")
	if _, ok := res.Body.(io.ReadWriteCloser); !ok || asked == "" || !strings.EqualFold(asked, res.Header.Get("Upgrade")) {
		return errors.New("it switched to a protocol that was not asked for")
	}
	f.upgraded = new(*res)
	res.Body = http.NoBody
	return errUpgradeTaken
}

// relayUpgrade passes the 101 on, relays both ways like a tunnel, and finishes the transaction.
// It fails only if the client's connection cannot be taken over.
func (f *forwarder) relayUpgrade() error {
	origin := f.upgraded.Body.(io.ReadWriteCloser)
	defer origin.Close()
	sandbox, done, err := f.exchange.Upgrade()
	if err != nil {
		return err
	}
	defer done()
	defer sandbox.Close()

	// The header goes in one write, because some clients reject one that comes in many TLS records.
	header := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = f.upgraded.Header.Write(header)
	header.WriteString("\r\n")
	if _, err := sandbox.Write(header.Bytes()); err != nil {
		f.finish(netconn.ErrClientLeft)
		return nil // The client cannot be answered any more.
	}
	f.entry.Status = http.StatusSwitchingProtocols
	f.entry.update()

	d, memory := f.decision, f.session.limits.Memory()
	switch {
	case d.query.Method != allowlist.WebSocket:
		// No path rule names another protocol, so the whole host must stay allowed.
		ctx, cancel := f.session.Rules.WhileAllowed(f.ctx, allowlist.Query{Target: f.request.target, Need: d.query.Need})
		defer cancel(nil)
		f.finish(relay.Run(ctx, sandbox, origin, f.meter, memory))
	case d.swap != nil && d.swap.CarriesModelRequests():
		f.finish(relayModelSocket(f.transaction, sandbox, origin))
	default:
		f.finish(relay.Run(f.ctx, sandbox, origin, f.meter, memory))
	}
	return nil
}
