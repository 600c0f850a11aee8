package filter

import (
	"net"
	"time"

	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/sniff"
)

// A CONNECT to an unusual port is normally dialled at once, and given up if its client then speaks TLS
// or HTTP. An upstream proxy that takes names may refuse that dial, which needs an address, although it
// would carry the requests inside. So this file listens to the client first.

const (
	// clientHeadStart is how long the client gets to speak before the origin is dialled, in case that speaks first.
	clientHeadStart = 250 * time.Millisecond
	// sshPort is still dialled at once, so that the reply to the CONNECT can say why that has failed.
	sshPort = 22
)

// listensBeforeDialling reports whether a CONNECT that is not intercepted is accepted without an origin.
func listensBeforeDialling(t *transaction) bool {
	target := t.request.target
	return t.inspects() && target.Port != sshPort && t.session.generation.dialer.TakesName(target)
}

// listenThenDial serves such a CONNECT. It dials only if the client is not known to speak TLS or HTTP.
func listenThenDial(t *transaction, conn net.Conn) (connOwner, error) {
	first, _ := readFirstBytes(t, conn, clientHeadStart)
	if protocol := sniff.Detect(first); protocol == sniff.TLS || protocol == sniff.HTTP {
		return inspectInstead(t, conn, first, protocol)
	}
	dialErr := dialTunnel(t)
	if dialErr == nil {
		return relayTunnel(t, netconn.Prefixed(conn, first))
	}

	if sniff.Detect(first) == sniff.Unknown { // The client may only be slow.
		more, _ := readFirstBytes(t, conn, limits.HeaderTimeout)
		first = append(first, more...)
	}
	if protocol := sniff.Detect(first); protocol == sniff.TLS || protocol == sniff.HTTP {
		return inspectInstead(t, conn, first, protocol)
	}
	return ownerNobody, dialErr
}
