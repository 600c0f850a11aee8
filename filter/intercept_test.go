package filter_test

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var stars = strings.Repeat("*", len(realKey))

func TestTheStandInIsSwappedWhateverTheBody(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) {
		n, err := io.Copy(io.Discard, req.Body)
		fmt.Fprintln(w, req.Header.Get("X-Api-Key") == realKey, n, err)
	})
	s := r.sandboxWith(r.claude)
	for _, http1Only := range []bool{true, false} {
		for _, size := range []int{1<<20 - 1, 1<<20 + 1} {
			body := "{}" + strings.Repeat(" ", size-2)
			for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} { // the second is chunked
				a := read(s.client(http1Only).Do(s.request(http.MethodPost, messages, reader, "X-Api-Key: "+s.standIn())))
				if a.want(t, http.StatusOK, fmt.Sprintln(true, size, nil)); (a.ProtoMajor == 1) != http1Only {
					t.Errorf("the client was spoken to in %s", a.Proto)
				}
			}
		}
	}
	s.ask("POST "+messages, "X-Api-Key: "+s.standIn(), "Connection: X-Api-Key").want(t, http.StatusOK, "true 0")

	for _, record := range r.wantRecords(repeat("", 9)...) {
		if record.Kind != filter.KindIntercepted || record.Credential != "claude" || record.Path != "/v1/messages" {
			t.Errorf("recorded %+v", record)
		}
	}
}

// On the fake clock, no pause of the machine counts as an origin that answered early.
func TestConnectionsOutliveAModelRequest(t *testing.T) {
	for _, http1Only := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, inMemory)
			r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) {
				_, _ = io.Copy(io.Discard, req.Body)
				_, _ = io.WriteString(w, "whole")
			})
			s := r.sandboxWith(r.claude)
			client := s.client(http1Only)
			client.Transport.(*http.Transport).DisableKeepAlives = false
			for i := range 40 {
				body := io.Reader(strings.NewReader("{}" + strings.Repeat(" ", i<<10)))
				if i%2 == 1 {
					body = io.MultiReader(body) // chunked
				}
				a := read(client.Do(s.request(http.MethodPost, messages, body, "X-Api-Key: "+s.standIn())))
				if a.want(t, http.StatusOK, "whole"); a.Close {
					t.Fatalf("over %s, the client was told to hang up after request %d", a.Proto, i)
				}
			}
			if len(r.Dials()) != 1 {
				t.Errorf("dialled %v, want one connection that is used again", r.Dials())
			}
		})
	}
}

func TestTheStandInIsNotReplacedInABodyOrQuery(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.claude)
	r.HTTPS(anthropic, func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if got := []string{string(body), req.URL.RawQuery, req.Header.Get("X-Note")}; strings.Count(fmt.Sprint(got), s.standIn()) != 3 {
			t.Errorf("the origin got %q", got)
		}
	})
	req := s.request(http.MethodPost, messages+"?key="+s.standIn(), strings.NewReader(`{"key":"`+s.standIn()+`"}`), "X-Api-Key: "+s.standIn(), "X-Note: "+s.standIn())
	read(s.client(false).Do(req)).want(t, http.StatusOK)
}

func TestTheCredentialGoesToNoOtherHostAndNeverInCleartext(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.claude, "example.com", anthropic+":*")
	key := "X-Api-Key: " + s.standIn()
	r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Header.Get("X-Api-Key")) })

	s.do(http.MethodPost, "https://example.com/v1/messages", key, "Host: "+anthropic).want(t, http.StatusOK, s.standIn())
	s.ask("POST https://example.com/v1/messages", key).want(t, http.StatusOK, s.standIn())
	for _, http1Only := range []bool{true, false} {
		read(s.client(http1Only).Do(s.request(http.MethodPost, messages, nil, key, "Host: example.com"))).wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	}
	s.connectTLS(anthropic).send("POST http://api.anthropic.com:443/v1/messages HTTP/1.1\r\nHost: x\r\n"+key+"\r\n\r\n").answer().
		wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	for _, line := range []string{"POST http://api.anthropic.com/v1/messages", "CONNECT api.anthropic.com:80", "CONNECT api.anthropic.com:8443"} {
		s.ask(line, key).wantRefusal(t, http.StatusForbidden, filter.RouteNotListed, "only over HTTPS")
	}
	if looked := fmt.Sprint(r.Lookups()); strings.Contains(looked, anthropic) {
		t.Errorf("looked up %s", looked)
	}
}

func TestAnAIHostIsNotAnOpenDoor(t *testing.T) {
	r := newRig(t)
	s, other, ended := r.sandboxWith(r.claude, "*", anthropic), r.sandboxWith(r.claude), r.sandboxWith(r.claude)
	ended.Rules.End()
	own := "X-Api-Key: " + s.standIn()

	for _, headers := range [][]string{
		{"X-Api-Key: sk-someone-else"}, {own, "Authorization: Bearer sk-someone-else"}, {own, own},
		{"X-Api-Key: " + other.standIn()}, {"X-Api-Key: " + ended.standIn()}, {},
	} {
		s.do(http.MethodPost, messages, headers...).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential)
		s.ask("POST "+messages, headers...).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential)
	}
	s.do(http.MethodPost, "https://api.anthropic.com/v1/files", own).wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	s.do(http.MethodTrace, messages, own).wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	s.do(http.MethodPost, messages+"/../files", own).wantRefusal(t, http.StatusBadRequest, filter.Malformed)

	spaced := s.request(http.MethodPost, messages, nil, own)
	spaced.URL.RawQuery = "x HTTP/1.0"
	read(s.client(false).Do(spaced)).wantRefusal(t, http.StatusBadRequest, filter.Malformed)

	searcher := r.sandboxWith(r.search)
	searcher.do(http.MethodTrace, "https://api.example.com/v1/x", "Authorization: Bearer "+searcher.standIn()).
		wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	r.WantSilence()
	s.wantNothingPending()
}

func TestWithoutItsCredentialAHostNeedsAnExactRule(t *testing.T) {
	for _, host := range []string{anthropic, "api.openai.com", "api.example.com"} {
		r := newRig(t)
		r.HTTPS(host, func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Header.Get("X-Api-Key")) })
		s := r.sandbox("*", "*"+strings.TrimPrefix(host, "api"))

		s.get("https://"+host+"/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow "+host) // so inside TLS
		if r.WantSilence(); len(s.Rules.Pending()) != 1 {
			t.Errorf("%s is not pending", host)
		}
		s.add(host)
		s.do(http.MethodGet, "https://"+host+"/any", "X-Api-Key: theirs").want(t, http.StatusOK, "theirs")
		if got := r.wantRecords(filter.NotAllowed, "")[1]; got.Kind != filter.KindTunnel {
			t.Errorf("recorded %+v, want a tunnel", got)
		}
	}
}

func TestADenyBeatsACredentialInAnthropicsErrorShape(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.claude, "!*.anthropic.com")
	a := s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).wantRefusal(t, http.StatusForbidden, filter.Denied)
	var shape struct {
		Type  string
		Error struct{ Type, Message string }
	}
	if err := json.Unmarshal([]byte(a.body), &shape); err != nil || shape.Type != "error" || shape.Error.Type != "permission_error" || shape.Error.Message == "" {
		t.Errorf("got %s, %v", a.body, err)
	}
	r.WantSilence()
	r.wantRecords(filter.Denied)
}

func TestAMissingCredentialsHostIsNotTunnelled(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(inject.Missing("claude", r.claude.Targets()), anthropic)
	a := s.do(http.MethodPost, messages, "X-Api-Key: sk-someone-else").wantRefusal(t, http.StatusBadGateway, filter.CredentialError, "claude")
	if r.WantSilence(); a.Header.Get("X-Should-Retry") != "false" {
		t.Errorf("headers: %v", a.Header)
	}
}

func TestAnEchoedKeyNeverReachesTheSandbox(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		halfSeen := make(chan struct{})
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			key := req.Header.Get("Authorization")
			w.Header().Set("X-Echo", key)
			w.WriteHeader(http.StatusEarlyHints)
			if req.URL.Path == "/v1/gzip" {
				w.Header().Set("Content-Encoding", "gzip")
				zw := gzip.NewWriter(w)
				_, _ = io.WriteString(zw, key)
				_ = zw.Close()
				return
			}
			flush(w, key[:20])
			<-halfSeen
			flush(w, key[20:])
			w.Header().Set(http.TrailerPrefix+"X-Late", key)
		})
		want := "Bearer " + stars
		if !strings.Contains(p.base, "api.") {
			want = "Bearer " + p.standIn() // no credential was put on, so nothing changes
		}

		var hint string
		req := p.request(http.MethodGet, "/split", nil)
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
				hint = header.Get("X-Echo")
				return nil
			},
		}))
		res := testnet.Must(p.client.Do(req))(t)
		testnet.Must(io.ReadFull(res.Body, make([]byte, len("Bearer "))))(t)
		close(halfSeen)
		a := read(res, nil).want(t, http.StatusOK)
		for place, got := range map[string]string{"hint": hint, "header": a.Header.Get("X-Echo"), "body": "Bearer " + a.body, "trailer": a.Trailer.Get("X-Late")} {
			if got != want {
				t.Errorf("the %s is %q, want %q", place, got, want)
			}
		}

		zipped := read(p.client.Do(p.request(http.MethodGet, "/gzip", nil, "Accept-Encoding: gzip"))).want(t, http.StatusOK)
		if decoded := zipped.Header.Get("Content-Encoding") == ""; decoded != strings.Contains(p.base, "api.") || decoded && zipped.body != want {
			t.Errorf("got %v %q", zipped.Header, zipped.body)
		}
	})
}

func TestABrokenReplyCannotSmuggleTheKeyOut(t *testing.T) {
	for name, reply := range map[string]string{
		"status line":  "KEY\r\n\r\n",
		"header line":  "HTTP/1.1 200 OK\r\nKEY\r\n\r\n",
		"other coding": "HTTP/1.1 200 OK\r\nContent-Encoding: KEY\r\nContent-Length: 27\r\n\r\nKEY",
		"switch":       "HTTP/1.1 101 KEY\r\nConnection: Upgrade\r\nUpgrade: KEY\r\n\r\nKEY",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue(anthropic)}}
			r.TCP(anthropic, 443, func(raw *net.TCPConn) {
				conn := tls.Server(raw, config)
				if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					_, _ = io.WriteString(conn, strings.ReplaceAll(reply, "KEY", req.Header.Get("X-Api-Key")))
				}
			})
			s := r.sandboxWith(r.claude)
			a := s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).want(t, http.StatusBadGateway)
			if got := fmt.Sprint(a.Header, a.body); strings.Contains(got, realKey) {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestCookiesAreDroppedBothWays(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Set-Cookie", "session=new")
		fmt.Fprintf(w, "cookies: %q", req.Header["Cookie"])
	})
	s := r.sandboxWith(r.claude)
	for _, a := range []answer{
		s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn(), "Cookie: session=theirs"),
		s.do(http.MethodGet, "https://api.anthropic.com/api/web/domain_info?domain=a.test", "Cookie: session=theirs"),
	} {
		if a.want(t, http.StatusOK, "cookies: []"); len(a.Cookies()) > 0 {
			t.Errorf("got %v", a.Cookies())
		}
	}
}

func TestTheCredentialNeedsAVerifiedOrigin(t *testing.T) {
	for name, issue := range map[string]func(*rig) tls.Certificate{
		"unknown authority": func(r *rig) tls.Certificate { return testnet.NewCA(r.t).Issue(anthropic) },
		"valid for other":   func(r *rig) tls.Certificate { return r.CA.Issue("other.test") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.TLS(anthropic, &tls.Config{Certificates: []tls.Certificate{issue(r)}}, unreached(t))
			s := r.sandboxWith(r.claude)
			s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).wantRefusal(t, http.StatusBadGateway, filter.TLSError, "nothing was sent")
			record := r.wantRecords(filter.TLSError)[0]
			if testnet.WantText(t, record.Detail, name); record.Credential != "" {
				t.Errorf("recorded %+v, as if the credential had been sent", record)
			}
		})
	}
}

func TestAClientThatDoesNotTrustTheCAGetsAHintInTheLog(t *testing.T) {
	r := newRig(t)
	_, err := r.sandboxWith(r.claude).connect(anthropic + ":443").secure(&tls.Config{ServerName: anthropic, RootCAs: r.CA.Pool()})
	testnet.WantError(t, err, "certificate")
	r.wantRecords(filter.TLSError)
	testnet.WantText(t, fmt.Sprint(r.logs.All()[0].ContextMap()), "does not trust Sandstile's CA", "sandstile env")
}

func TestAnOversizedHeadOverH2IsRecorded(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.claude)
	s.do(http.MethodPost, messages, "X-Pad: "+strings.Repeat("x", 70<<10)).wantRefusal(t, http.StatusRequestHeaderFieldsTooLarge, filter.Limit)
	r.wantRecords(filter.Limit)
}

func TestAnEmptyReplyStaysOneFrame(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Length"] = nil
		w.Header().Set("Grpc-Status", "5")
	})
	s := r.sandboxWith(r.claude)
	client := s.client(false)
	client.Transport.(*http.Transport).DisableKeepAlives = false
	for range 200 {
		if a := read(client.Do(s.request(http.MethodPost, messages, nil, "X-Api-Key: "+s.standIn()))); a.ContentLength != 0 || a.err != nil {
			t.Fatalf("the headers came without the end of the stream: %+v", a)
		}
	}
}

func TestSessionsShareNoConnectionToAnOrigin(t *testing.T) {
	r := newRig(t)
	r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.RemoteAddr) })
	from := func(s *sandbox) string {
		return s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).want(t, http.StatusOK).body
	}
	if one, two := from(r.sandboxWith(r.claude)), from(r.sandboxWith(r.claude)); one == two {
		t.Errorf("both came from %s", one)
	}
}
