package filter_test

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestStandInIsReplacedForAnyBodySizeAndFraming(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(anthropicHost, func(w http.ResponseWriter, req *http.Request) {
		n, err := io.Copy(io.Discard, req.Body)
		fmt.Fprintln(w, req.Header.Get("X-Api-Key") == realKey, n, err)
	})
	s := f.newCredentialSandbox(f.claude)
	for _, http1Only := range []bool{true, false} {
		for _, size := range []int{1<<20 - 1, 1<<20 + 1} {
			body := "{}" + strings.Repeat(" ", size-2)
			// The second reader hides its length, so it is sent chunked.
			for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
				req := s.newRequest(http.MethodPost, messagesURL, reader, "X-Api-Key: "+s.standIn())
				res := readResponse(s.newClientFor(http1Only).Do(req))
				res.wantStatus(t, http.StatusOK, fmt.Sprintln(true, size, nil))
				if (res.ProtoMajor == 1) != http1Only {
					t.Errorf("the client got a response over %s", res.Proto)
				}
			}
		}
	}
	s.doRaw("POST "+messagesURL, "X-Api-Key: "+s.standIn(), "Connection: X-Api-Key").wantStatus(t, http.StatusOK, "true 0")

	for _, record := range f.wantRecords(repeatReason(allowed, 9)...) {
		if record.Kind != filter.KindIntercepted || record.Credential != "claude" || record.Path != "/v1/messages" {
			t.Errorf("recorded %+v", record)
		}
	}
}

func TestStandInIsReplacedOnlyInCredentialHeader(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.claude)
	f.HTTPS(anthropicHost, func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if got := []string{string(body), req.URL.RawQuery, req.Header.Get("X-Note")}; strings.Count(fmt.Sprint(got), s.standIn()) != 3 {
			t.Errorf("the origin got %q", got)
		}
	})
	req := s.newRequest(http.MethodPost, messagesURL+"?key="+s.standIn(),
		strings.NewReader(`{"key":"`+s.standIn()+`"}`), "X-Api-Key: "+s.standIn(), "X-Note: "+s.standIn())
	readResponse(s.newClient().Do(req)).wantStatus(t, http.StatusOK)
}

func TestTheCredentialGoesToNoOtherHostAndNeverInCleartext(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.claude, "example.com", anthropicHost+":*")
	key := "X-Api-Key: " + s.standIn()
	f.HTTPS("example.com", echoAPIKey)

	s.do(http.MethodPost, "https://example.com/v1/messages", key, "Host: "+anthropicHost).wantStatus(t, http.StatusOK, s.standIn())
	s.doRaw("POST https://example.com/v1/messages", key).wantStatus(t, http.StatusOK, s.standIn())
	for _, http1Only := range []bool{true, false} {
		readResponse(s.newClientFor(http1Only).Do(s.newRequest(http.MethodPost, messagesURL, nil, key, "Host: example.com"))).
			wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	}
	s.connectTLS(anthropicHost).send("POST http://api.anthropic.com:443/v1/messages HTTP/1.1\r\nHost: x\r\n"+key+"\r\n\r\n").response().
		wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	for _, line := range []string{
		"POST http://api.anthropic.com/v1/messages",
		"CONNECT api.anthropic.com:80",
		"CONNECT api.anthropic.com:8443",
	} {
		s.doRaw(line, key).wantRefusal(t, http.StatusForbidden, filter.RouteNotListed, "only over HTTPS")
	}
	if lookups := fmt.Sprint(f.Lookups()); strings.Contains(lookups, anthropicHost) {
		t.Errorf("looked up %s", lookups)
	}
}

func TestCredentialIsSentOnlyToVerifiedOrigin(t *testing.T) {
	for name, issue := range map[string]func(*fixture) tls.Certificate{
		"unknown authority": func(f *fixture) tls.Certificate { return testnet.NewCA(f.t).Issue(anthropicHost) },
		"valid for other":   func(f *fixture) tls.Certificate { return f.CA.Issue("other.test") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.TLS(anthropicHost, &tls.Config{Certificates: []tls.Certificate{issue(f)}}, failIfReached(t))
			s := f.newCredentialSandbox(f.claude)
			s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).
				wantRefusal(t, http.StatusBadGateway, filter.TLSError, "nothing was sent")
			record := f.wantRecords(filter.TLSError)[0]
			assert.Contains(t, record.Detail, name) // The subtest's name is part of crypto/x509's error.
			if record.Credential != "" {
				t.Errorf("recorded %+v, as if the credential had been sent", record)
			}
		})
	}
}

func TestAnAIHostIsNotAnOpenDoor(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.claude, "*", anthropicHost)
	other := f.newCredentialSandbox(f.claude)
	ended := f.newCredentialSandbox(f.claude)
	ended.Rules.End()
	ownKey := "X-Api-Key: " + s.standIn()

	for _, headers := range [][]string{
		{"X-Api-Key: sk-someone-else"}, {ownKey, "Authorization: Bearer sk-someone-else"}, {ownKey, ownKey},
		{"X-Api-Key: " + other.standIn()}, {"X-Api-Key: " + ended.standIn()}, {},
	} {
		s.do(http.MethodPost, messagesURL, headers...).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential)
		s.doRaw("POST "+messagesURL, headers...).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential)
	}
	for _, query := range []string{"?key=theirs", "?a=1&%24KEY=theirs", "?a=1;api-key=theirs", "?key=" + s.standIn() + "&access_token=theirs"} {
		s.do(http.MethodPost, messagesURL+query, ownKey).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential, "the query's")
	}
	s.do(http.MethodPost, "https://api.anthropic.com/v1/files", ownKey).wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	s.do(http.MethodTrace, messagesURL, ownKey).wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	s.do(http.MethodPost, messagesURL+"/../files", ownKey).wantRefusal(t, http.StatusBadRequest, filter.Malformed)

	withSpace := s.newRequest(http.MethodPost, messagesURL, nil, ownKey)
	withSpace.URL.RawQuery = "x HTTP/1.0"
	readResponse(s.newClient().Do(withSpace)).wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	f.AssertNoTraffic()
	s.wantNothingPending()
}

func TestAIHostWithoutCredentialNeedsExactRule(t *testing.T) {
	for _, host := range []string{anthropicHost, "api.openai.com", "eu.api.openai.com"} {
		f := newFixture(t)
		f.HTTPS(host, echoAPIKey)
		_, parent, _ := strings.Cut(host, ".")
		s := f.newSandbox("*", "*."+parent)

		// The client gets a response, so the refusal came inside TLS.
		s.get("https://"+host+"/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow "+host)
		f.AssertNoTraffic()
		if len(s.Rules.Pending()) != 1 {
			t.Errorf("%s is not pending", host)
		}
		s.addRules(host)
		s.do(http.MethodGet, "https://"+host+"/any", "X-Api-Key: theirs").wantStatus(t, http.StatusOK, "theirs")
		if got := f.wantRecords(filter.NotAllowed, allowed)[1]; got.Kind != filter.KindTunnel {
			t.Errorf("recorded %+v, want a tunnel", got)
		}
	}
}

func TestHostOfMissingCredentialIsRefused(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(inject.Missing("claude", f.claude.Targets()), anthropicHost)
	res := s.do(http.MethodPost, messagesURL, "X-Api-Key: sk-someone-else").
		wantRefusal(t, http.StatusBadGateway, filter.CredentialError, "claude")
	f.AssertNoTraffic()
	if res.Header.Get("X-Should-Retry") != "false" {
		t.Errorf("headers: %v", res.Header)
	}
}

func TestAnEchoedKeyNeverReachesTheSandbox(t *testing.T) {
	forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
		halfSeen := make(chan struct{})
		sc := serve(func(w http.ResponseWriter, req *http.Request) {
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
			writeAndFlush(w, key[:20])
			<-halfSeen
			writeAndFlush(w, key[20:])
			w.Header().Set(http.TrailerPrefix+"X-Late", key)
		})
		want := "Bearer " + maskedKey
		if sc.mode != modeCredential {
			want = "Bearer " + sc.standIn() // Without a credential, nothing is replaced or masked.
		}

		var hint string
		req := sc.newRequest(http.MethodGet, "/split", nil)
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
				hint = header.Get("X-Echo")
				return nil
			},
		}))
		res := assert.Must(sc.client.Do(req))(t)
		assert.Must(io.ReadFull(res.Body, make([]byte, len("Bearer "))))(t)
		close(halfSeen)
		split := readResponse(res, nil).wantStatus(t, http.StatusOK)
		for place, got := range map[string]string{
			"hint":    hint,
			"header":  split.Header.Get("X-Echo"),
			"body":    "Bearer " + split.body,
			"trailer": split.Trailer.Get("X-Late"),
		} {
			if got != want {
				t.Errorf("the %s is %q, want %q", place, got, want)
			}
		}

		zipped := readResponse(sc.client.Do(sc.newRequest(http.MethodGet, "/gzip", nil, "Accept-Encoding: gzip"))).
			wantStatus(t, http.StatusOK)
		decoded := zipped.Header.Get("Content-Encoding") == ""
		if decoded != (sc.mode == modeCredential) || decoded && zipped.body != want {
			t.Errorf("got %v %q", zipped.Header, zipped.body)
		}
	})
}

func TestMalformedResponseDoesNotLeakKey(t *testing.T) {
	for name, reply := range map[string]string{
		"status line":  "KEY\r\n\r\n",
		"header line":  "HTTP/1.1 200 OK\r\nKEY\r\n\r\n",
		"other coding": "HTTP/1.1 200 OK\r\nContent-Encoding: KEY\r\nContent-Length: 27\r\n\r\nKEY",
		"switch":       "HTTP/1.1 101 KEY\r\nConnection: Upgrade\r\nUpgrade: KEY\r\n\r\nKEY",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue(anthropicHost)}}
			f.TCP(anthropicHost, 443, func(raw *net.TCPConn) {
				conn := tls.Server(raw, config)
				if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					_, _ = io.WriteString(conn, strings.ReplaceAll(reply, "KEY", req.Header.Get("X-Api-Key")))
				}
			})
			s := f.newCredentialSandbox(f.claude)
			res := s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).wantStatus(t, http.StatusBadGateway)
			if got := fmt.Sprint(res.Header, res.body); strings.Contains(got, realKey) {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestCookiesAreDroppedOnCredentialHost(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(anthropicHost, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Set-Cookie", "session=new")
		fmt.Fprintf(w, "cookies: %q", req.Header["Cookie"])
	})
	s := f.newCredentialSandbox(f.claude)
	for _, res := range []response{
		s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn(), "Cookie: session=theirs"),
		s.do(http.MethodGet, "https://api.anthropic.com/api/web/domain_info?domain=a.test", "Cookie: session=theirs"),
	} {
		res.wantStatus(t, http.StatusOK, "cookies: []")
		if len(res.Cookies()) > 0 {
			t.Errorf("got %v", res.Cookies())
		}
	}
}
