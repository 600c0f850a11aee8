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
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// reconfigure changes the session during a call of Filter.Reconfigure that changes nothing else.
func (s *sandbox) reconfigure(edit func(*filter.Session)) {
	f := s.fixture
	assert.NoError(f.t, f.filter.Reconfigure(f.config, func() error {
		s.editSession(edit)
		return nil
	}))
}

func TestReconfigureCutsOnlyNewlyReservedAddresses(t *testing.T) {
	f := newFixture(t)
	f.TCP("stays.test", 22, echo)
	f.TCP("goes.test", 22, echo)
	s := f.newSandbox("*.test:22")
	stays := s.connect("stays.test:22")
	goes := s.connect("goes.test:22")

	config := f.config
	config.Guard = config.Guard.With("a test", netip.PrefixFrom(f.Addr("goes.test"), 32))
	config.UpstreamProxy = &url.URL{Scheme: "ftp", Host: "proxy.test"}
	assert.ErrorContains(t, f.filter.Reconfigure(config, nil), "upstream proxy")
	config.UpstreamProxy = nil
	assert.ErrorContains(t, f.filter.Reconfigure(config, func() error { return errors.New("too many rules") }), "too many rules")
	goes.send("still").wantBytes("still")

	assert.NoError(t, f.filter.Reconfigure(config, nil))
	assert.ErrorContains(t, goes.wantClosed())
	assert.Eventually(t, "the cut's cause", func() bool { return strings.Contains(f.allRecords()[1].Detail, "has been reserved") })
	stays.send("still").wantBytes("still")
	s.doRaw("CONNECT goes.test:22").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "a test")
}

func TestAddressReservedDuringDialIsNotUsed(t *testing.T) {
	f := newFixture(t, func(f *fixture, c *filter.Config) {
		c.Dial = func(ctx context.Context, address allowlist.Address) (net.Conn, error) {
			config := f.config
			config.Guard = config.Guard.With("a test", netip.PrefixFrom(address.AddrPort().Addr(), 32))
			assert.NoError(t, f.filter.Reconfigure(config, nil))
			return f.Dial(ctx, address)
		}
	})
	f.HTTP("goes.test", failIfReached(t))
	f.newSandbox("goes.test").get("http://goes.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
}

func TestOpenConnectionUsesNewRootsAndKeys(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(anthropicHost, testnet.TextHandler("hello"))
	s := f.newCredentialSandbox(f.claude)
	conn := s.connectTLS(anthropicHost)
	standIn := s.standIn()
	post := func() response {
		return conn.send("POST /v1/messages HTTP/1.1\r\nHost: " + anthropicHost + "\r\nX-Api-Key: " + standIn + "\r\n\r\n").response()
	}
	post().wantStatus(t, http.StatusOK, "hello")

	config := f.config
	config.RootCAs = testnet.NewCA(t).Pool()
	assert.NoError(t, f.filter.Reconfigure(config, nil))
	post().wantRefusal(t, http.StatusBadGateway, filter.TLSError)

	s.reconfigure(func(session *filter.Session) { session.Keys = nil })
	post().wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
}

func TestTunnelIsCutWhenItsHostGetsCredential(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(anthropicHost, testnet.TextHandler("hello"))
	s := f.newSandbox(anthropicHost)
	conn := s.connectTLS(anthropicHost)
	s.reconfigure(func(session *filter.Session) { session.Keys = newKeyring(f.codex) })
	conn.send("GET / HTTP/1.1\r\nHost: "+anthropicHost+"\r\n\r\n").response().wantStatus(t, http.StatusOK, "hello")

	s.reconfigure(func(session *filter.Session) { session.Keys = newKeyring(f.claude) })
	_ = conn.wantClosed()
	assert.Contains(t, f.wantRecords(filter.Cut)[0].Detail, "the credential for it has changed")
}

func TestStreamIsCutWhenItsKeyIsRemovedOrReplaced(t *testing.T) {
	for name, edit := range map[string]func(*filter.Session){
		"removed": func(session *filter.Session) { session.Keys = nil },
		"replaced": func(session *filter.Session) {
			session.Keys = newKeyring(session.Keys[0].Credential)
		},
	} {
		t.Run(name, func(t *testing.T) {
			forVariantsOnFakeClock(t, func(v variant) bool { return v.mode == modeCredential }, func(t *testing.T, serve serveFunc) {
				sc := serve(func(w http.ResponseWriter, req *http.Request) {
					writeAndFlush(w, "first\n")
					<-req.Context().Done()
				})
				res, err := sc.client.Do(sc.newRequest(http.MethodGet, "/", nil))
				sc.reconfigure(func(session *filter.Session) {
					session.Keys = inject.Keyring{session.Keys[0], {Credential: sc.fixture.claude, StandIn: inject.NewStandIn()}}
				})
				time.Sleep(time.Minute)
				if !sc.fixture.allRecords()[0].Open {
					t.Fatal("adding another credential cut the stream")
				}
				sc.reconfigure(edit)
				assert.ErrorContains(t, readResponse(res, err).err)
				assert.Contains(t, sc.fixture.wantRecords(filter.Cut)[0].Detail, "the credential for it has changed")
			})
		})
	}
}
