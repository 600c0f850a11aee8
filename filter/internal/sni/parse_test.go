package sni

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
)

// vector joins parts, and puts their length before them in lengthSize bytes.
func vector(lengthSize int, parts ...string) string {
	content := strings.Join(parts, "")
	length := []byte{byte(len(content) >> 16), byte(len(content) >> 8), byte(len(content))}
	return string(length[len(length)-lengthSize:]) + content
}

func handshakeRecord(content string) string { return "\x16\x03\x01" + vector(2, content) }

// helloMessage returns a ClientHello message with tail in the place of its extensions.
func helloMessage(tail string) string {
	random := strings.Repeat("r", 32)
	return "\x01" + vector(3, "\x03\x03", random, vector(1), vector(2, "\x13\x01"), vector(1, "\x00"), tail)
}

// helloRecord returns a record that holds a ClientHello with these extensions.
func helloRecord(extensions ...string) string {
	return handshakeRecord(helloMessage(vector(2, extensions...)))
}

// splitIntoRecords returns message as two records, the first of which has size bytes of it.
func splitIntoRecords(message string, size int) string {
	return handshakeRecord(message[:size]) + handshakeRecord(message[size:])
}

func hostEntry(name string) string { return "\x00" + vector(2, name) }

func nameExtension(entries ...string) string { return "\x00\x00" + vector(2, vector(2, entries...)) }

// These are extensions.
var (
	nameA   = nameExtension(hostEntry("a.test"))
	nameB   = nameExtension(hostEntry("b.test"))
	padding = "\x00\x15" + vector(2, "\x00\x00")
)

var parseTests = map[string]struct {
	data     string
	wantName string
	wantErr  error
}{
	"one name":                    {helloRecord(padding, nameA, "\xfa\xfa\x00\x00"), "a.test", nil},
	"no name":                     {helloRecord(padding), "", nil},
	"no extensions":               {handshakeRecord(helloMessage("")), "", nil},
	"name in another extension":   {helloRecord("\xfa\xfa" + vector(2, nameA)), "", nil},
	"two records":                 {splitIntoRecords(helloMessage(vector(2, nameA)), 2), "a.test", nil},
	"final dot":                   {helloRecord(nameExtension(hostEntry("a.test."))), "a.test.", nil},
	"truncated":                   {helloRecord(nameA)[:60], "", errIncomplete},
	"two server_name extensions":  {helloRecord(nameA, nameB), "", ErrInvalid},
	"two names in one extension":  {helloRecord(nameExtension(hostEntry("a.test"), hostEntry("b.test"))), "", ErrInvalid},
	"unknown name type":           {helloRecord(nameExtension("\x01" + vector(2, "a.test"))), "", ErrInvalid},
	"empty name":                  {helloRecord(nameExtension(hostEntry("")), nameA), "", ErrInvalid},
	"name after the list":         {helloRecord("\x00\x00" + vector(2, vector(2, hostEntry("a.test")), hostEntry("b.test"))), "", ErrInvalid},
	"name after the extensions":   {handshakeRecord(helloMessage(vector(2, nameA) + nameB)), "", ErrInvalid},
	"extension overruns the list": {helloRecord(nameA, "\xfa\xfa\x00\x09"), "", ErrInvalid},
	"empty record":                {handshakeRecord("") + helloRecord(nameA), "", ErrInvalid},
	"alert between records":       {handshakeRecord("\x01") + "\x15\x03\x01\x00\x02\x01\x00", "", ErrInvalid},
	"other handshake message":     {handshakeRecord("\x02" + helloMessage("")[1:]), "", ErrInvalid},
	"HTTP":                        {"G", "", ErrInvalid},
}

// parseInSteps gives data to a new parser, step bytes at a time.
func parseInSteps(data []byte, step int) (name string, err error) {
	var p parser
	err = errIncomplete
	for end := 0; errors.Is(err, errIncomplete) && end < len(data); {
		end = min(end+step, len(data))
		name, err = p.parse(data[:end])
	}
	return name, err
}

func TestParseFindsAtMostOneName(t *testing.T) {
	for title, test := range parseTests {
		for _, step := range []int{1, len(test.data)} {
			name, err := parseInSteps([]byte(test.data), step)
			if name != test.wantName || !errors.Is(err, test.wantErr) {
				t.Errorf("%s, in steps of %d bytes: got %q, %v, want %q, %v", title, step, name, err, test.wantName, test.wantErr)
			}
		}
	}
}

// A fakeConn reads from in, and collects what is written in out.
type fakeConn struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (c *fakeConn) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *fakeConn) Write(p []byte) (int, error) { return c.out.Write(p) }
func (c *fakeConn) Close() error                { return nil }

// inspectWithCryptoTLS has crypto/tls parse data. If it accepts the ClientHello, inspect is called
// as its GetConfigForClient callback, and the handshake ends there.
func inspectWithCryptoTLS(ctx context.Context, data []byte, inspect func(*tls.ClientHelloInfo)) {
	config := &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		inspect(info)
		return nil, io.EOF
	}}
	_ = tls.Server(&fakeConn{in: bytes.NewReader(data)}, config).HandshakeContext(ctx)
}

func FuzzParseAgreesWithCryptoTLS(f *testing.F) {
	for _, test := range parseTests {
		f.Add([]byte(test.data))
	}
	client := &fakeConn{in: strings.NewReader("")}
	_ = tls.Client(client, &tls.Config{ServerName: "a.test"}).HandshakeContext(f.Context())
	if name, err := parseInSteps(client.out.Bytes(), 100); name != "a.test" || err != nil {
		f.Fatalf("got %q, %v for a ClientHello from crypto/tls", name, err)
	}
	f.Add(client.out.Bytes())

	f.Fuzz(func(t *testing.T, data []byte) {
		original := slices.Clone(data)
		name, err := parseInSteps(data, len(data))
		bytewiseName, bytewiseErr := parseInSteps(data, 1)
		if bytewiseName != name || !errors.Is(bytewiseErr, err) {
			t.Fatalf("got %q, %v at once, but %q, %v byte by byte", name, err, bytewiseName, bytewiseErr)
		}
		if !bytes.Equal(data, original) {
			t.Fatal("the parser modified its input")
		}
		inspectWithCryptoTLS(t.Context(), data, func(info *tls.ClientHelloInfo) {
			if err == nil && info.ServerName != name {
				t.Errorf("got %q, but an origin would see %q", name, info.ServerName)
			}
		})
	})
}
