package filter_test

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (s *sandbox) socksClient() *http.Client {
	client := s.client(false)
	client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "socks5h", Host: s.rig.address, User: url.UserPassword("any", s.password)})
	return client
}

func counted(text string) string { return string([]byte{byte(len(text))}) + text }

// socks sends the whole greeting in one write, and reads up to the request's reply.
func (s *sandbox) socks(request string) *wire {
	w := s.dial().send("\x05" + counted("\x00\x02") + "\x01" + counted("any") + counted(s.password) + request)
	w.wantText("\x05\x02\x01\x00")
	return w
}

func socksConnect(host string, port uint16) string {
	return "\x05\x01\x00\x03" + counted(host) + string([]byte{byte(port >> 8), byte(port)})
}

func socksReply(code string) string { return "\x05" + code + "\x00\x01\x00\x00\x00\x00\x00\x00" }

func TestSOCKSTakesTheSameWayAsConnect(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", testnet.Says("plain"))
	r.HTTPS("example.com", testnet.Says("tunnelled"))
	r.HTTPS(anthropic, func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Header.Get("X-Api-Key")) })
	s := r.sandboxWith(r.claude, "example.com")
	do := func(method, url string, headers ...string) answer {
		return read(s.socksClient().Do(s.request(method, url, nil, headers...)))
	}

	do(http.MethodGet, "https://example.com/").want(t, http.StatusOK, "tunnelled")
	do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).want(t, http.StatusOK, stars)
	do(http.MethodGet, "http://example.com/").want(t, http.StatusOK, "plain")
	do(http.MethodGet, "http://example.com/", "Host: other.test").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	do(http.MethodGet, "https://api.openai.com/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	w := s.socks(socksConnect("example.com", 443))
	w.wantText(socksReply("\x00"))
	_, err := w.secure(s.tlsConfig("other.test"))
	testnet.WantError(t, err)
	r.wantRecords("", "", "", "", "", filter.NameMismatch, filter.NotAllowed, filter.NameMismatch)
}

func TestSOCKSRefusalsAreRecordedAndGoNowhere(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.codex, "example.com", "!bad.test")
	cases := []struct {
		request, reply string
		reason         filter.Reason
	}{
		{"\x05\x01\x00\x01\xa9\xfe\xa9\xfe\x00\x50", "\x02", filter.ReservedAddress},
		{"\x05\x01\x00\x04" + string(net.IPv6loopback) + "\x00\x50", "\x02", filter.ReservedAddress},
		{socksConnect("0x7f000001", 80), "\x02", filter.ReservedAddress},
		{socksConnect("::ffff:127.0.0.1", 80), "\x02", filter.ReservedAddress},
		{socksConnect("BAD.test.", 443), "\x02", filter.Denied},
		{socksConnect("raw.githubusercontent.com", 443), "\x02", filter.NotAllowed},
		{socksConnect("other.test\x00.example.com", 443), "\x01", filter.Malformed},
		{socksConnect("", 443), "\x01", filter.Malformed},
		{socksConnect("example.com", 0), "\x01", filter.Malformed},
		{"\x05\x02" + socksConnect("example.com", 443)[2:], "\x07", filter.Malformed},
		{"\x05\x03" + socksConnect("example.com", 443)[2:], "\x07", filter.Malformed},
		{"\x05\x01\x00\x09", "\x08", filter.Malformed},
	}
	var reasons []filter.Reason
	for _, c := range cases {
		w := s.socks(c.request)
		w.wantText(socksReply(c.reply))
		testnet.Check(t, w.wantClosed())
		reasons = append(reasons, c.reason)
	}
	r.wantRecords(reasons...)
	if r.WantSilence(); len(s.Rules.Pending()) != 1 {
		t.Errorf("pending: %+v", s.Rules.Pending())
	}
	s.socks(socksConnect("example.com", 443)).wantText(socksReply("\x04")) // it does not resolve
}

func TestSOCKSNeedsThePassword(t *testing.T) {
	r := newRig(t)
	s := r.sandbox("*")
	for greeting, answer := range map[string]string{
		"\x05\x01\x00": "\x05\xff",
		"\x04\x01":     "\x00\x5b\x00\x00\x00\x00\x00\x00",
		"\x05\x01\x02\x01" + counted(s.password) + counted("wrong"): "\x05\x02\x01\x01",
		"\x05\x01\x02\x01" + counted("any") + counted(""):           "\x05\x02\x01\x01",
	} {
		w := s.dial().send(greeting + socksConnect("example.com", 443))
		w.wantText(answer)
		testnet.Check(t, w.wantClosed())
	}
	r.WantSilence()
	r.wantRecords()
}

func TestAHeldSOCKSRequestKeepsItsEarlyBytesAndNoticesALeaver(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 22, echo)
	s := r.open(time.Hour, nil)
	leaver := s.socks(socksConnect("example.com", 22))
	testnet.Check(t, leaver.Close())
	r.wantRecords(filter.NotAllowed)

	w := s.socks(socksConnect("example.com", 22) + "early ")
	testnet.Eventually(t, "the hold", func() bool { return s.Rules.Pending()[0].Count == 2 })
	s.add("example.com:22")
	w.wantText(socksReply("\x00"))
	testnet.Check(t, netconn.CloseWrite(w.send("late").Conn))
	w.wantText("early late")
	testnet.Check(t, w.wantClosed())
	r.wantRecords(filter.NotAllowed, "")
}
