package sni_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"testing"

	"github.com/sandstile/sandstile/filter/internal/sni"
)

var (
	dotted = names(host("a.test."))
	points = "\x00\x0b" + sized(2, sized(1, "\x00"))
)

// restore takes a hello as far as crypto/tls's callback, and returns what that was shown.
func restore(ctx context.Context, data []byte) (shown *tls.ClientHelloInfo, err error) {
	ctx = sni.HideFinalDot(ctx, data)
	_ = tls.Server(&recording{in: bytes.NewReader(data)}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		shown = info
		_, err = sni.RestoreFinalDot(info)
		return nil, io.EOF
	}}).HandshakeContext(ctx)
	return shown, err
}

// Go's own client never sends such a dot, so a whole handshake is among the end-to-end tests.
func TestAFinalDotGetsPastCryptoTLSAndIsPutBack(t *testing.T) {
	whole := message(sized(2, points, dotted, padding))
	for title, data := range map[string]string{"in one record": record(whole), "in two": record(whole[:50]) + record(whole[50:])} {
		shown, err := restore(t.Context(), []byte(data))
		if shown == nil || err != nil {
			t.Fatalf("%s: got %v, %v", title, shown, err)
		}
		if after := shown.SupportedPoints[:cap(shown.SupportedPoints)]; !bytes.Contains(after, []byte(dotted)) {
			t.Errorf("%s: the hello that is hashed ends in %q", title, after)
		}
	}
	if shown, err := restore(t.Context(), []byte(with(dotted, points, padding))); shown == nil || err != nil {
		t.Errorf("with the name first: got %v, %v", shown, err)
	}
	for _, data := range []string{with(dotted, padding), with(dotted, points)} {
		if _, err := restore(t.Context(), []byte(data)); !errors.Is(err, sni.ErrFinalDot) {
			t.Errorf("%q: got %v, want it refused", data, err)
		}
	}
}

// Under the race detector, this also checks that the pointer stays within its allocation.
func FuzzRestoreFinalDot(f *testing.F) {
	f.Add([]byte(with(dotted, points, padding)))
	f.Add([]byte(with(points, dotted)))
	f.Fuzz(func(t *testing.T, data []byte) {
		name, _ := parse(data, len(data))
		if _, err := restore(t.Context(), data); err != nil && (!errors.Is(err, sni.ErrFinalDot) || name[len(name)-1] != '.') {
			t.Errorf("the hello for %q got %v", name, err)
		}
	})
}
