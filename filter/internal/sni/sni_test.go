package sni_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter/internal/sni"
)

func sized(lengthSize int, parts ...string) string {
	content := strings.Join(parts, "")
	return string([]byte{byte(len(content) >> 16), byte(len(content) >> 8), byte(len(content))}[3-lengthSize:]) + content
}

func record(content string) string { return "\x16\x03\x01" + sized(2, content) }

// message ends in rest, which is mostly the extensions.
func message(rest string) string {
	return "\x01" + sized(3, "\x03\x03", strings.Repeat("r", 32), sized(1), sized(2, "\x13\x01"), sized(1, "\x00"), rest)
}

func with(extensions ...string) string { return record(message(sized(2, extensions...))) }
func host(name string) string          { return "\x00" + sized(2, name) }
func names(entries ...string) string   { return "\x00\x00" + sized(2, sized(2, entries...)) }

var (
	named   = names(host("a.test"))
	padding = "\x00\x15" + sized(2, "\x00\x00")
)

var cases = map[string]struct {
	data, name string
	err        error
}{
	"a name":                        {with(padding, named, "\xfa\xfa\x00\x00"), "a.test", nil},
	"no name":                       {with(padding), "", nil},
	"no extensions":                 {record(message("")), "", nil},
	"a name in another extension":   {with("\xfa\xfa" + sized(2, named)), "", nil},
	"in two records":                {record(message(sized(2, named))[:2]) + record(message(sized(2, named))[2:]), "a.test", nil},
	"cut short":                     {with(named)[:60], "", sni.ErrIncomplete},
	"two extensions with a name":    {with(named, names(host("b.test"))), "", sni.ErrInvalid},
	"two names":                     {with(names(host("a.test"), host("b.test"))), "", sni.ErrInvalid},
	"another kind of name":          {with(names("\x01" + sized(2, "a.test"))), "", sni.ErrInvalid},
	"an empty name":                 {with(names(host("")), named), "", sni.ErrInvalid},
	"a final dot":                   {with(names(host("a.test."))), "a.test.", nil},
	"a name after the list":         {with("\x00\x00" + sized(2, sized(2, host("a.test")), host("b.test"))), "", sni.ErrInvalid},
	"a name after the extensions":   {record(message(sized(2, named) + names(host("b.test")))), "", sni.ErrInvalid},
	"an extension that is too long": {with(named, "\xfa\xfa\x00\x09"), "", sni.ErrInvalid},
	"an empty record":               {record("") + with(named), "", sni.ErrInvalid},
	"an alert in between":           {record("\x01") + "\x15\x03\x01\x00\x02\x01\x00", "", sni.ErrInvalid},
	"another message":               {record("\x02" + message("")[1:]), "", sni.ErrInvalid},
	"HTTP":                          {"G", "", sni.ErrInvalid},
}

// parse gives data to a parser step bytes at a time.
func parse(data []byte, step int) (name string, err error) {
	var parser sni.Parser
	err = sni.ErrIncomplete
	for end := 0; errors.Is(err, sni.ErrIncomplete) && end < len(data); {
		end = min(end+step, len(data))
		name, err = parser.Parse(data[:end])
	}
	return name, err
}

func TestAHelloHasOneNameOrNone(t *testing.T) {
	for title, c := range cases {
		for _, step := range []int{1, len(c.data)} {
			if name, err := parse([]byte(c.data), step); name != c.name || !errors.Is(err, c.err) {
				t.Errorf("%s, by %d bytes: got %q, %v, want %q, %v", title, step, name, err, c.name, c.err)
			}
		}
	}
}

type recording struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (r *recording) Read(p []byte) (int, error)  { return r.in.Read(p) }
func (r *recording) Write(p []byte) (int, error) { return r.out.Write(p) }
func (r *recording) Close() error                { return nil }

func FuzzAgainstCryptoTLS(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(c.data))
	}
	client := &recording{in: strings.NewReader("")}
	_ = tls.Client(client, &tls.Config{ServerName: "a.test"}).HandshakeContext(f.Context())
	if name, err := parse(client.out.Bytes(), 100); name != "a.test" || err != nil {
		f.Fatalf("a real hello gives %q, %v", name, err)
	}
	f.Add(client.out.Bytes())

	f.Fuzz(func(t *testing.T, data []byte) {
		sent := slices.Clone(data)
		name, err := parse(data, len(data))
		if slowly, slowErr := parse(data, 1); slowly != name || !errors.Is(slowErr, err) || !bytes.Equal(data, sent) {
			t.Fatalf("got %q, %v at once and %q, %v byte by byte, or the hello was changed", name, err, slowly, slowErr)
		}
		_ = tls.Server(&recording{in: bytes.NewReader(data)}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			if err == nil && info.ServerName != name {
				t.Errorf("got %q, and an origin would see %q", name, info.ServerName)
			}
			return nil, io.EOF
		}}).HandshakeContext(t.Context())
	})
}
