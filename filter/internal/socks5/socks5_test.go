package socks5_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandstile/sandstile/filter/internal/socks5"
)

// These are messages from a client.
const (
	offerNone     = "\x05\x01\x00"
	offerPassword = "\x05\x01\x02"
	offerBoth     = "\x05\x02\x00\x02"
	rightPassword = "\x01\x04user\x06secret"
	wrongPassword = "\x01\x04user\x05wrong"
	connectToName = "\x05\x01\x00\x03\x06a.test\x01\xbb"
)

// These are messages from the server.
const (
	chooseNone       = "\x05\x00"
	choosePassword   = "\x05\x02"
	noMethod         = "\x05\xff"
	passwordAccepted = "\x01\x00"
	passwordRejected = "\x01\x01"
)

var readRequestTests = []struct {
	name         string
	input        string
	needPassword bool

	want       socks5.Request
	wantOutput string
	wantErr    error
	wantReply  socks5.Reply // of the UnsupportedError, if one is expected
}{
	{
		name: "name", input: offerNone + connectToName,
		want: socks5.Request{Authority: "a.test:443"}, wantOutput: chooseNone,
	},
	{
		name: "name keeps its spelling", input: offerNone + "\x05\x01\x00\x03\x07A.Test.\x00\x50",
		want: socks5.Request{Authority: "A.Test.:80"}, wantOutput: chooseNone,
	},
	{
		name: "IPv4 address", input: offerNone + "\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50",
		want: socks5.Request{Authority: "192.0.2.1:80"}, wantOutput: chooseNone,
	},
	{
		name: "IPv6 address", input: offerNone + "\x05\x01\x00\x04\x20\x01\x0d\xb8" + strings.Repeat("\x00", 11) + "\x01\xff\xff",
		want: socks5.Request{Authority: "[2001:db8::1]:65535"}, wantOutput: chooseNone,
	},
	{
		name: "no password is preferred if none is needed", input: offerBoth + connectToName,
		want: socks5.Request{Authority: "a.test:443"}, wantOutput: chooseNone,
	},
	{
		name: "any password will do if none is needed", input: offerPassword + wrongPassword + connectToName,
		want: socks5.Request{Password: "wrong", Authority: "a.test:443"}, wantOutput: choosePassword + passwordAccepted,
	},
	{
		name: "right password", input: offerBoth + rightPassword + connectToName, needPassword: true,
		want: socks5.Request{Password: "secret", Authority: "a.test:443"}, wantOutput: choosePassword + passwordAccepted,
	},
	{
		name: "wrong password", input: offerPassword + wrongPassword + connectToName, needPassword: true,
		wantOutput: choosePassword + passwordRejected, wantErr: socks5.ErrRejected,
	},
	{
		name: "unknown version of the password message", input: offerPassword + "\x02" + rightPassword[1:], needPassword: true,
		wantOutput: choosePassword + passwordRejected, wantErr: socks5.ErrRejected,
	},
	{
		name: "no password offered", input: offerNone + connectToName, needPassword: true,
		wantOutput: noMethod, wantErr: socks5.ErrRejected,
	},
	{
		name: "only GSSAPI offered", input: "\x05\x01\x01",
		wantOutput: noMethod, wantErr: socks5.ErrRejected,
	},
	{
		name: "SOCKS4", input: "\x04\x01\x00\x50\xc0\x00\x02\x01\x00",
		wantOutput: "\x00\x5b\x00\x00\x00\x00\x00\x00", wantErr: socks5.ErrRejected,
	},
	{
		name: "BIND", input: offerNone + "\x05\x02" + connectToName[2:],
		want: socks5.Request{Authority: "a.test:443"}, wantOutput: chooseNone, wantReply: socks5.CommandNotSupported,
	},
	{
		name: "unknown address type", input: offerPassword + rightPassword + "\x05\x01\x00\x09", needPassword: true,
		want: socks5.Request{Password: "secret"}, wantOutput: choosePassword + passwordAccepted, wantReply: socks5.AddressNotSupported,
	},
	{
		name: "truncated request", input: offerNone + connectToName[:8],
		wantOutput: chooseNone, wantErr: io.ErrUnexpectedEOF,
	},
}

// readRequest runs the handshake on in, and returns what the server wrote as well. If a password
// is needed, it is "secret".
func readRequest(in io.Reader, needPassword bool) (_ socks5.Request, output string, _ error) {
	var accepts func(string) bool
	if needPassword {
		accepts = func(password string) bool { return password == "secret" }
	}
	var out strings.Builder
	request, err := socks5.ReadRequest(struct {
		io.Reader
		io.Writer
	}{in, &out}, accepts)
	return request, out.String(), err
}

func TestReadRequest(t *testing.T) {
	for _, test := range readRequestTests {
		t.Run(test.name, func(t *testing.T) {
			got, output, err := readRequest(strings.NewReader(test.input), test.needPassword)
			if got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
			if output != test.wantOutput {
				t.Errorf("the server wrote %q, want %q", output, test.wantOutput)
			}
			var reply socks5.Reply
			if unsupported, ok := errors.AsType[*socks5.UnsupportedError](err); ok {
				reply, err = unsupported.Reply, nil
			}
			if reply != test.wantReply || !errors.Is(err, test.wantErr) {
				t.Errorf("got the reply %d and the error %v, want %d and %v", reply, err, test.wantReply, test.wantErr)
			}
		})
	}
}

func TestReadRequestLeavesLaterBytesUnread(t *testing.T) {
	const payload = "GET / HTTP/1.1\r\n"
	in := strings.NewReader(offerPassword + rightPassword + connectToName + payload)
	if _, _, err := readRequest(in, true); err != nil || in.Len() != len(payload) {
		t.Errorf("got %v with %d bytes unread, want no error and %d", err, in.Len(), len(payload))
	}
}

func TestReadRequestFailsOnEveryTruncation(t *testing.T) {
	const input = offerPassword + rightPassword + connectToName
	for size := range len(input) {
		if got, _, err := readRequest(strings.NewReader(input[:size]), true); err == nil || got != (socks5.Request{}) {
			t.Errorf("after %d bytes: got %+v, %v, want only an error", size, got, err)
		}
	}
}

func FuzzReadRequest(f *testing.F) {
	for _, test := range readRequestTests {
		f.Add(test.input, test.needPassword)
	}
	f.Fuzz(func(t *testing.T, input string, needPassword bool) {
		got, output, err := readRequest(strings.NewReader(input), needPassword)
		if err == nil && got.Authority == "" {
			t.Error("a request without a target was accepted")
		}
		if needPassword && got != (socks5.Request{}) && got.Password != "secret" {
			t.Errorf("got %+v without the right password", got)
		}
		bytewise, bytewiseOutput, bytewiseErr := readRequest(iotest.OneByteReader(strings.NewReader(input)), needPassword)
		if bytewise != got || bytewiseOutput != output || (bytewiseErr == nil) != (err == nil) {
			t.Errorf("got %+v, %q, %v at once, but %+v, %q, %v byte by byte", got, output, err, bytewise, bytewiseOutput, bytewiseErr)
		}
	})
}
