package filter

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// This file notices the connections that cannot work under inspection, and offers a
// person the TUNNEL rule for them.

const (
	// rejectionTime is how soon after its handshake a client hangs up if it has rejected our
	// certificate without an alert. Node and most clients that pin a key do that.
	rejectionTime = 2 * time.Second
	// siblingTime is how long the other connections of a client get to show that it trusts us.
	siblingTime = 250 * time.Millisecond
	// maxTrustedTargets is how many a session's trustingClients remember once they are closed.
	maxTrustedTargets = 256
)

// offerTunnel makes a pending entry for the TUNNEL rule of x's target, if that can have
// one. It returns the advice for the sandbox, or "".
func (x *exchange) offerTunnel() (advice string) {
	if x.target.Host == ownHost || x.session.ReadOnly != nil {
		return ""
	}
	rule, offered := x.session.Rules.Ask(allowlist.Query{Target: x.target, Need: x.query.Need, Uninspected: true})
	if !offered {
		return ""
	}
	x.record.NeededRule = rule.String()
	return howToTunnel(x.session.Name, rule)
}

// rejectedCertificate reports whether the client's failure in its handshake, or straight
// after it, means that it does not accept our certificate. One that only hangs up may have
// opened more connections than it needed, and then it uses another at about the same time.
func (x *exchange) rejectedCertificate(err error) bool {
	switch {
	case isTimeout(err), errors.Is(err, net.ErrClosed):
		return false
	case isHangUp(err):
		return sleep(x.ctx, siblingTime) && !x.session.trusting.since(x.target, x.record.Time)
	}
	return true // it has sent an alert, or asked for what we do not speak
}

// isHangUp reports whether err means that the other side has left without a word.
func isHangUp(err error) bool {
	return !isTimeout(err) && (isBroken(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
}

// isBroken reports whether err is the system's word that a connection has failed, as by a reset.
func isBroken(err error) bool {
	_, ok := errors.AsType[syscall.Errno](err)
	return ok
}

// trustingClients knows when one session last had a connection open to each target, on
// which its client had accepted our certificate. The zero value is ready for use.
type trustingClients struct {
	mu      sync.Mutex
	targets map[allowlist.Target]trustedTarget
}

type trustedTarget struct {
	open       int
	lastClosed time.Time
}

// add counts a connection until closed is called.
func (t *trustingClients) add(target allowlist.Target) (closed func()) {
	t.count(target, +1)
	return func() { t.count(target, -1) }
}

func (t *trustingClients) count(target allowlist.Target, by int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.targets == nil {
		t.targets = map[allowlist.Target]trustedTarget{}
	}
	if open := t.targets[target].open + by; open == 0 && len(t.targets) > maxTrustedTargets {
		delete(t.targets, target)
	} else {
		t.targets[target] = trustedTarget{open, time.Now()}
	}
}

// since reports whether such a connection to target has been open at any moment from start on.
func (t *trustingClients) since(target allowlist.Target, start time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.targets[target]
	return known.open > 0 || !known.lastClosed.Before(start)
}

// noClientCertificate answers an origin that asks for a client certificate. The sandbox's
// key cannot sign for a handshake of ours, so there is none to send.
func noClientCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if x, ok := request.Context().Value(exchangeKey{}).(*exchange); ok {
		x.askedForCertificate.Store(true)
	}
	return new(tls.Certificate), nil
}

// lacksClientCertificate reports whether a request failed after its origin had asked for a
// client certificate. Under TLS 1.2, an origin may ask later by starting a second handshake,
// which crypto/tls declines with an error that has no type.
func (x *exchange) lacksClientCertificate(err error) bool {
	return x.askedForCertificate.Load() || strings.Contains(err.Error(), "tls: no renegotiation")
}

// noteCertificateRequest is for an origin that has asked for a client certificate, and
// answers without one. Its answer may be a refusal, or a page for strangers.
func (x *exchange) noteCertificateRequest(res *http.Response) {
	if x.offerTunnel() == "" {
		return
	}
	x.record.Detail = "The origin asked for a client certificate, and got none. Only a tunnel can carry one."
	if res.StatusCode >= http.StatusBadRequest {
		res.Header.Set("Connection", "close") // only a new connection can be a tunnel
	}
}
