package filter_test

import (
	"net/http"
	"net/netip"
	"net/url"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testnet"
)

func TestReconfigureCutsOnlyWhatIsNowReserved(t *testing.T) {
	r := newRig(t)
	r.TCP("stays.test", 22, echo)
	r.TCP("goes.test", 22, echo)
	s := r.sandbox("*.test:22")
	stays, goes := s.connect("stays.test:22"), s.connect("goes.test:22")

	config := r.config
	config.Guard = config.Guard.With("a test", netip.PrefixFrom(r.Addr("goes.test"), 32))
	config.UpstreamProxy = &url.URL{Scheme: "ftp", Host: "proxy.test"}
	testnet.WantError(t, r.filter.Reconfigure(config), "upstream proxy")
	goes.send("still").wantText("still")

	config.UpstreamProxy = nil
	testnet.Check(t, r.filter.Reconfigure(config))
	testnet.WantError(t, goes.wantClosed())
	stays.send("still").wantText("still")
	s.ask("CONNECT goes.test:22").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "a test")
}

func TestAnOpenConnectionFollowsNewRootsAndKeys(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, testnet.Says("hello"))
	s := r.sandboxWith(r.claude)
	w := s.connectTLS(anthropic)
	post := func() answer {
		return w.send("POST /v1/messages HTTP/1.1\r\nHost: " + anthropic + "\r\nX-Api-Key: " + s.standIn() + "\r\n\r\n").answer()
	}
	post().want(t, http.StatusOK, "hello")

	config := r.config
	config.RootCAs = testnet.NewCA(t).Pool()
	testnet.Check(t, r.filter.Reconfigure(config))
	post().wantRefusal(t, http.StatusBadGateway, filter.TLSError)

	r.mu.Lock()
	r.sessions[s.password] = filter.Session{Name: s.Name, Rules: s.Rules, Keys: inject.Keyring{}}
	r.mu.Unlock()
	post().wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
}
