package filter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

var errUpgradeTaken = errors.New("the upgrade is relayed by the filter")

// carriesHTTP reports whether an Upgrade header offers a protocol in which
// further requests could go out unchecked.
func carriesHTTP(upgrade string) bool {
	for protocol := range strings.SplitSeq(strings.ToLower(upgrade), ",") {
		switch name, _, _ := strings.Cut(strings.TrimSpace(protocol), "/"); name {
		case "h2c", "h2", "http", "tls":
			return true
		}
	}
	return false
}

// takeUpgrade takes a 101 away from ReverseProxy, whose own relay loses bytes
// that the client sent early and hides how the connection ended.
func (f *forwarding) takeUpgrade(res *http.Response) error {
	asked := res.Request.Header.Get("Upgrade")
	if _, ok := res.Body.(io.ReadWriteCloser); !ok || asked == "" || !strings.EqualFold(asked, res.Header.Get("Upgrade")) {
		return errors.New("it switched to a protocol that was not asked for")
	}
	switched := *res
	f.switched, res.Body = &switched, http.NoBody
	return errUpgradeTaken
}

// relayUpgrade passes the 101 on, and then relays both ways like a tunnel.
func (f *forwarding) relayUpgrade(w http.ResponseWriter) error {
	origin := f.switched.Body.(io.ReadWriteCloser)
	defer origin.Close()
	conn, _, err := hijacker{w}.Hijack()
	if err != nil {
		f.refuse(err).answer(w, f.greeting.to(f.target))
		return err
	}
	defer conn.Close()

	// In one write: some clients reject a head that comes in many TLS records.
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = f.switched.Header.Write(head)
	head.WriteString("\r\n")
	if _, err := conn.Write(head.Bytes()); err != nil {
		return errClientLeft
	}
	f.record.Status = http.StatusSwitchingProtocols
	_ = f.save()                               // shows the status while it is open; begin's record vouches for it
	if f.query.Method != allowlist.WebSocket { // no path rule names another protocol
		ctx, release := f.session.Rules.WhileAllowed(f.ctx, allowlist.Query{Target: f.target, Need: f.query.Need})
		defer release(nil)
		return relay.Run(ctx, conn, origin, f.meter, &f.session.memory)
	}
	if !f.isSocket() {
		return relay.Run(f.ctx, conn, origin, f.meter, &f.session.memory)
	}
	turns := newTurns(f.exchange)
	defer turns.close()
	socket := newModelSocket(conn, turns)
	defer socket.release()
	err = relay.Run(turns.ctx, socket, origin, f.meter, &f.session.memory)
	if r, refused := errors.AsType[*refusal](context.Cause(turns.ctx)); refused {
		return r
	}
	return err
}
