package sni

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"testing"
)

// These are extensions.
var (
	dottedName   = nameExtension(hostEntry("a.test."))
	pointFormats = "\x00\x0b" + vector(2, vector(1, "\x00"))
)

// hideAndRestore runs data through HideFinalDot, crypto/tls and RestoreFinalDot. It returns a nil
// info if crypto/tls rejects the ClientHello.
func hideAndRestore(ctx context.Context, data []byte) (info *tls.ClientHelloInfo, err error) {
	inspectWithCryptoTLS(HideFinalDot(ctx, data), data, func(parsed *tls.ClientHelloInfo) {
		info = parsed
		_, err = RestoreFinalDot(parsed)
	})
	return info, err
}

// Go's TLS client never sends a final dot, so the end-to-end tests cover the complete handshake.
func TestFinalDotIsHiddenAndRestored(t *testing.T) {
	message := helloMessage(vector(2, pointFormats, dottedName, padding))
	for title, data := range map[string]string{
		"one record":  handshakeRecord(message),
		"two records": splitIntoRecords(message, 50),
	} {
		info, err := hideAndRestore(t.Context(), []byte(data))
		if info == nil || err != nil {
			t.Fatalf("%s: got %v, %v", title, info, err)
		}
		tail := info.SupportedPoints[:cap(info.SupportedPoints)]
		if !bytes.Contains(tail, []byte(dottedName)) {
			t.Errorf("%s: the message that crypto/tls hashes ends in %q, which lacks the dot", title, tail)
		}
	}

	info, err := hideAndRestore(t.Context(), []byte(helloRecord(dottedName, pointFormats, padding)))
	if info == nil || err != nil {
		t.Errorf("name before the point formats: got %v, %v", info, err)
	}
}

func TestFinalDotIsRejectedIfItCannotBeRestored(t *testing.T) {
	for title, data := range map[string]string{
		"no point formats":                helloRecord(dottedName, padding),
		"nothing after the point formats": helloRecord(dottedName, pointFormats),
	} {
		if _, err := hideAndRestore(t.Context(), []byte(data)); !errors.Is(err, ErrFinalDot) {
			t.Errorf("%s: got %v, want ErrFinalDot", title, err)
		}
	}
}

// Under the race detector, this also checks that the unsafe pointer stays within its allocation.
func FuzzRestoreFinalDot(f *testing.F) {
	f.Add([]byte(helloRecord(dottedName, pointFormats, padding)))
	f.Add([]byte(helloRecord(pointFormats, dottedName)))
	f.Fuzz(func(t *testing.T, data []byte) {
		name, _ := parseInSteps(data, len(data))
		_, err := hideAndRestore(t.Context(), data)
		if err != nil && (!errors.Is(err, ErrFinalDot) || !strings.HasSuffix(name, ".")) {
			t.Errorf("got %v for the name %q", err, name)
		}
	})
}
