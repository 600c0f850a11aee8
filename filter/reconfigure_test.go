package filter_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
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
	testnet.WantError(t, r.filter.Reconfigure(config, nil), "upstream proxy")
	config.UpstreamProxy = nil
	testnet.WantError(t, r.filter.Reconfigure(config, func() error { return errors.New("too many rules") }), "too many rules")
	goes.send("still").wantText("still")

	testnet.Check(t, r.filter.Reconfigure(config, nil))
	testnet.WantError(t, goes.wantClosed())
	testnet.Eventually(t, "the cut's cause", func() bool { return strings.Contains(r.all()[1].Detail, "has been reserved") })
	stays.send("still").wantText("still")
	s.ask("CONNECT goes.test:22").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "a test")
}

func TestAnOpenConnectionFollowsNewRootsAndKeys(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, testnet.Says("hello"))
	s := r.sandboxWith(r.claude)
	w, standIn := s.connectTLS(anthropic), s.standIn()
	post := func() answer {
		return w.send("POST /v1/messages HTTP/1.1\r\nHost: " + anthropic + "\r\nX-Api-Key: " + standIn + "\r\n\r\n").answer()
	}
	post().want(t, http.StatusOK, "hello")

	config := r.config
	config.RootCAs = testnet.NewCA(t).Pool()
	testnet.Check(t, r.filter.Reconfigure(config, nil))
	post().wantRefusal(t, http.StatusBadGateway, filter.TLSError)

	s.reconfigure(func(s *filter.Session) { s.Keys = nil })
	post().wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
}

// reconfigure changes a session, and nothing else.
func (s *sandbox) reconfigure(edit func(*filter.Session)) {
	testnet.Check(s.rig.t, s.rig.filter.Reconfigure(s.rig.config, func() error {
		s.rig.mu.Lock()
		defer s.rig.mu.Unlock()
		edit(&s.Session)
		s.rig.sessions[s.password] = s.Session
		return nil
	}))
}

func TestAnAddressThatIsReservedDuringItsDialIsNotUsed(t *testing.T) {
	r := newRig(t, func(r *rig, c *filter.Config) {
		c.Dial = func(ctx context.Context, address allowlist.Address) (net.Conn, error) {
			config := r.config
			config.Guard = config.Guard.With("a test", netip.PrefixFrom(address.AddrPort().Addr(), 32))
			testnet.Check(t, r.filter.Reconfigure(config, nil))
			return r.Dial(ctx, address)
		}
	})
	r.HTTP("goes.test", unreached(t))
	r.sandbox("goes.test").get("http://goes.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
}

func TestATunnelIsCutWhenItsHostGetsACredential(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, testnet.Says("hello"))
	s := r.sandbox(anthropic)
	w := s.connectTLS(anthropic)
	s.reconfigure(func(s *filter.Session) { s.Keys = inject.Keyring{{Credential: r.codex, StandIn: inject.NewStandIn()}} })
	w.send("GET / HTTP/1.1\r\nHost: "+anthropic+"\r\n\r\n").answer().want(t, http.StatusOK, "hello")

	s.reconfigure(func(s *filter.Session) { s.Keys = inject.Keyring{{Credential: r.claude, StandIn: inject.NewStandIn()}} })
	_ = w.wantClosed()
	testnet.WantText(t, r.wantRecords(filter.Cut)[0].Detail, "the credential for it has changed")
}

func TestAStreamLastsOnlyWhileItsKeyDoes(t *testing.T) {
	for name, edit := range map[string]func(*filter.Session){
		"removed": func(s *filter.Session) { s.Keys = nil },
		"replaced": func(s *filter.Session) {
			s.Keys = inject.Keyring{{Credential: s.Keys[0].Credential, StandIn: inject.NewStandIn()}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(w way) bool { return w.carriage == withCredential }, func(t *testing.T, serve serveFunc) {
				p := serve(func(w http.ResponseWriter, req *http.Request) {
					flush(w, "first\n")
					<-req.Context().Done()
				})
				res, err := p.client.Do(p.request(http.MethodGet, "/", nil))
				p.reconfigure(func(s *filter.Session) {
					s.Keys = inject.Keyring{s.Keys[0], {Credential: p.rig.claude, StandIn: inject.NewStandIn()}}
				})
				if time.Sleep(time.Minute); !p.rig.all()[0].Open {
					t.Fatal("another credential cut it")
				}
				p.reconfigure(edit)
				testnet.WantError(t, read(res, err).err)
				testnet.WantText(t, p.rig.wantRecords(filter.Cut)[0].Detail, "the credential for it has changed")
			})
		})
	}
}
