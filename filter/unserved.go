package filter

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

// unserved is the connection of a CONNECT that was read without the server. It does the
// two things that such a CONNECT would need the server for.
type unserved struct {
	http.ResponseWriter // nil: the dispatcher only hijacks it

	conn  net.Conn
	early []byte // read from conn, and for the origin
}

func (u *unserved) whole() net.Conn { return relay.Prefixed(u.conn, u.early) }

func (u *unserved) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return u.whole(), new(bufio.ReadWriter), nil
}

// watch returns a context that ends if the client hangs up before stop is called. With a
// nil u, that is ctx.
func (u *unserved) watch(ctx context.Context) (_ context.Context, stop func()) {
	if u == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		next := make([]byte, 1)
		n, err := u.conn.Read(next)
		if u.early = append(u.early, next[:n]...); err != nil && !isTimeout(err) {
			cancel()
		}
	})
	return ctx, func() {
		defer cancel()
		_ = u.conn.SetReadDeadline(time.Now())
		reading.Wait()
		_ = u.conn.SetReadDeadline(time.Time{})
	}
}
