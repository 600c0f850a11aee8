package filter_test

import (
	"net"
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (s *sandbox) newSOCKSClient() *http.Client {
	client := s.newClient()
	transportOf(client).Proxy = http.ProxyURL(s.proxyURL("socks5h"))
	return client
}

func TestSOCKSGetsSameChecksAsConnect(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", testnet.TextHandler("plain"))
	f.HTTPS("example.com", testnet.TextHandler("tunnelled"))
	f.HTTPS(anthropicHost, echoAPIKey)
	s := f.newCredentialSandbox(f.claude, "example.com")
	do := func(method, url string, headers ...string) response {
		return readResponse(s.newSOCKSClient().Do(s.newRequest(method, url, nil, headers...)))
	}

	do(http.MethodGet, "https://example.com/").wantStatus(t, http.StatusOK, "tunnelled")
	do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).wantStatus(t, http.StatusOK, maskedKey)
	do(http.MethodGet, "http://example.com/").wantStatus(t, http.StatusOK, "plain")
	do(http.MethodGet, "http://example.com/", "Host: other.test").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	do(http.MethodGet, "https://api.openai.com/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	conn := s.dialSOCKS(socksConnect("example.com", 443))
	conn.wantBytes(socksReply("\x00"))
	_, err := conn.startTLS(s.tlsConfig("other.test"))
	assert.ErrorContains(t, err)
	f.wantRecords(allowed, allowed, allowed, allowed, allowed, filter.NameMismatch, filter.NotAllowed, filter.NameMismatch)
}

func TestSOCKSRefusalsAreRecordedAndSendNothing(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.codex, "example.com", "!bad.test")
	cases := []struct {
		request string
		code    string // 1: general failure, 2: not allowed, 7: unsupported command, 8: unsupported address type
		reason  filter.Reason
	}{
		{"\x05\x01\x00\x01\xa9\xfe\xa9\xfe\x00\x50", "\x02", filter.ReservedAddress}, // 169.254.169.254
		{"\x05\x01\x00\x04" + string(net.IPv6loopback) + "\x00\x50", "\x02", filter.ReservedAddress},
		{socksConnect("0x7f000001", 80), "\x02", filter.ReservedAddress},
		{socksConnect("::ffff:127.0.0.1", 80), "\x02", filter.ReservedAddress},
		{socksConnect("BAD.test.", 443), "\x02", filter.Denied},
		{socksConnect("raw.githubusercontent.com", 443), "\x02", filter.NotAllowed},
		{socksConnect("other.test\x00.example.com", 443), "\x01", filter.Malformed},
		{socksConnect("", 443), "\x01", filter.Malformed},
		{socksConnect("example.com", 0), "\x01", filter.Malformed},
		{"\x05\x02" + socksConnect("example.com", 443)[2:], "\x07", filter.Malformed}, // BIND
		{"\x05\x03" + socksConnect("example.com", 443)[2:], "\x07", filter.Malformed}, // UDP ASSOCIATE
		{"\x05\x01\x00\x09", "\x08", filter.Malformed},
	}
	var reasons []filter.Reason
	for _, c := range cases {
		conn := s.dialSOCKS(c.request)
		conn.wantBytes(socksReply(c.code))
		assert.NoError(t, conn.wantClosed())
		reasons = append(reasons, c.reason)
	}
	f.wantRecords(reasons...)
	f.AssertNoTraffic()
	if len(s.Rules.Pending()) != 1 {
		t.Errorf("pending: %+v", s.Rules.Pending())
	}
	s.dialSOCKS(socksConnect("example.com", 443)).wantBytes(socksReply("\x04")) // The host is allowed, but does not resolve.
}

func TestSOCKSRequiresPassword(t *testing.T) {
	f := newFixture(t)
	s := f.newSandbox("*")
	for handshake, reply := range map[string]string{
		"\x05\x01\x00": "\x05\xff",                         // no password offered
		"\x04\x01":     "\x00\x5b\x00\x00\x00\x00\x00\x00", // SOCKS4
		"\x05\x01\x02\x01" + lengthPrefixed(s.password) + lengthPrefixed("wrong"): "\x05\x02\x01\x01",
		"\x05\x01\x02\x01" + lengthPrefixed("any") + lengthPrefixed(""):           "\x05\x02\x01\x01",
	} {
		conn := s.dial().send(handshake + socksConnect("example.com", 443))
		conn.wantBytes(reply)
		assert.NoError(t, conn.wantClosed())
	}
	f.AssertNoTraffic()
	f.wantRecords()
}

func TestHeldSOCKSRequestKeepsEarlyBytesAndDetectsDisconnect(t *testing.T) {
	f := newFixture(t)
	f.TCP("example.com", 22, echo)
	s := f.newHoldingSandbox()
	leaving := s.dialSOCKS(socksConnect("example.com", 22))
	assert.NoError(t, leaving.Close())
	f.wantRecords(filter.NotAllowed)

	conn := s.dialSOCKS(socksConnect("example.com", 22) + "early ")
	assert.Eventually(t, "the hold", func() bool { return s.Rules.Pending()[0].Count == 2 })
	s.addRules("example.com:22")
	conn.wantBytes(socksReply("\x00"))
	assert.NoError(t, netconn.CloseWrite(conn.send("late").Conn))
	conn.wantBytes("early late")
	assert.NoError(t, conn.wantClosed())
	f.wantRecords(filter.NotAllowed, allowed)
}
