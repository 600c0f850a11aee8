package filter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/reads"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// classify reports whether g only fetches. If that depends on its body, it returns the check for that.
func (g greeting) classify(method string) (isRead bool, check reads.BodyCheck) {
	for _, protocol := range g.header["Upgrade"] {
		if !carriesHTTP(protocol) { // such an offer is removed, and any other opens a channel
			return false, nil
		}
	}
	return reads.Classify(reads.Request{Method: method, Path: g.path, Query: g.query, Header: g.header, HasBody: g.hasBody})
}

// A peekedBody is the body of a request, of which the start may be read before the request
// is decided. Reading it gives all of it all the same.
type peekedBody struct {
	io.ReadCloser
	controller *http.ResponseController
	length     int64 // as the request states it, or -1

	start  bytes.Buffer
	peeked bool
	whole  bool // start is all of it
	isRead bool
}

func (b *peekedBody) Read(p []byte) (int, error) {
	if b.start.Len() == 0 && !b.whole {
		return b.ReadCloser.Read(p)
	}
	n, err := b.start.Read(p)
	if b.whole && b.start.Len() == 0 {
		err = io.EOF // with the last bytes, so that the request is known to be whole before its reply
	}
	return n, err
}

// checkBodyForRead marks x's query as a read if it is a POST whose body shows that.
func (x *exchange) checkBodyForRead(ctx context.Context) error {
	_, check := x.greeting.classify(x.query.Method)
	if check == nil || x.body == nil || x.toCredentialHost() {
		return nil
	}
	if !x.body.peeked {
		x.body.peeked = true
		if err := x.peekBody(ctx); err != nil {
			return err
		}
		if x.body.whole {
			if err := x.runBodyCheck(ctx, check); err != nil {
				return err
			}
		}
	}
	if x.query.Read = x.body.isRead; x.query.Read {
		x.verdict = x.session.Rules.Decide(x.query)
	}
	return nil
}

// peekBody reads the body until it ends or is too large to be checked.
func (x *exchange) peekBody(ctx context.Context) error {
	b, buf := x.body, replyBuffers.Get()
	defer replyBuffers.Put(buf)
	defer func() { _ = b.controller.SetReadDeadline(time.Time{}) }()
	for !b.whole && b.start.Len() <= reads.MaxBody {
		_ = b.controller.SetReadDeadline(time.Now().Add(x.session.era.limits.Idle))
		n, err := b.ReadCloser.Read(buf)
		switch b.whole = errors.Is(err, io.EOF); {
		case isTimeout(err):
			return relay.ErrSilent
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errClientLeft
		case err != nil && !b.whole:
			return cmp.Or(ctx.Err(), error(malformed(errBodyFraming)))
		}
		if err := x.tab.add(2 * n); err != nil { // the buffer doubles as it grows
			return err
		}
		b.start.Write(buf[:n])
	}
	return nil
}

// runBodyCheck takes turns with the others, since a small body may unpack to a large one.
func (x *exchange) runBodyCheck(ctx context.Context, check reads.BodyCheck) error {
	turn := x.filter.bodyChecks
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	x.body.isRead = check.Passes(x.body.start.Bytes(), x.greeting.header)
	return nil
}

// withPeekedBody returns r with the body that checkBodyForRead may have begun to read.
func (x *exchange) withPeekedBody(r *http.Request) *http.Request {
	if x.body == nil || !x.body.peeked {
		return r
	}
	r = r.WithContext(r.Context()) // a copy that shares the trailers, which may be still to come
	r.Body, r.Header = x.body, r.Header.Clone()
	r.Header.Del("Expect") // it has been met
	return r
}

// asRead returns the query for a GET in place of q's request.
func asRead(q allowlist.Query) allowlist.Query {
	q.Method, q.Read = http.MethodGet, true
	return q
}
