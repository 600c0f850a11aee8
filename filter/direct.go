package filter

import (
	"errors"
	"net"
	"net/http"
)

// A tlsAlert is all that can be said to a client before its handshake (RFC 8446, section 6).
type tlsAlert byte

const (
	alertAccessDenied     tlsAlert = 49
	alertInternalError    tlsAlert = 80
	alertUnrecognizedName tlsAlert = 112
)

func (a tlsAlert) bytes() []byte {
	const alertRecord, fatal = 21, 2
	return []byte{alertRecord, 3, 3, 0, 2, fatal, byte(a)}
}

func (r *refusal) tlsAlert() tlsAlert {
	switch {
	case r.status == http.StatusForbidden:
		return alertAccessDenied
	case r.reason == Malformed, r.reason == DNSError:
		return alertUnrecognizedName
	}
	return alertInternalError
}

// greetByHello takes a TLS hello for a CONNECT to the host that it names.
func (c *client) greetByHello(conn net.Conn) (_ *exchange, hello []byte) {
	g := greeting{kind: KindTunnel, method: http.MethodConnect, defaultPort: httpsPort, form: helloForm}
	hello, name, err := readHello(c.filter.running, conn)
	switch problem, refused := errors.AsType[*refusal](err); {
	case refused:
		g.problem = problem
	case errors.Is(err, errNoHello):
		g.problem = malformed(errors.New("port 443 takes only TLS"))
	case err != nil:
		return nil, nil
	case name == "":
		g.problem = malformed(errors.New("its TLS hello names no host"))
	default:
		g.authority = net.JoinHostPort(name, "443")
	}

	session := c.identify("")
	if session == nil {
		sayLast(conn, alertAccessDenied.bytes())
		return nil, nil
	}
	return newExchange(c, session, g), hello
}
