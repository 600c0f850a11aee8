package sniff_test

import (
	"testing"

	"github.com/sandstile/sandstile/filter/internal/sniff"
)

var firstBytes = map[string]sniff.Protocol{
	"\x16\x03\x01\x02\x00\x01":       sniff.TLS,
	"\x15\x03\x01\x00\x02\x01\x00":   sniff.TLS,
	"GET / HTTP/1.1\r\n":             sniff.HTTP,
	"\r\n\r\n get\t/a\vhttp/1.0":     sniff.HTTP,
	"PRI * HTTP/2.0":                 sniff.HTTP,
	"":                               sniff.Unknown,
	"GET /a-long-path":               sniff.Unknown,
	"\x16\x03":                       sniff.Unknown,
	"SSH-2.0-OpenSSH_9.2 Debian\r\n": sniff.Other,
	"0032git-upload-pack /repo.git\x00host=a.test\x00": sniff.Other,
	"\x00\x00\x00\x08\x04\xd2\x16\x2f":                 sniff.Other, // PostgreSQL
	"\x16\x01\x00\x00\x01\x00\x00\x00":                 sniff.Other, // MongoDB, with a message of 278 bytes
	"*1\r\n$4\r\n GET / HTTP/1.1":                      sniff.Other, // Redis
}

func TestTheFirstBytesTellTheProtocol(t *testing.T) {
	for first, want := range firstBytes {
		if got := sniff.Detect([]byte(first)); got != want {
			t.Errorf("%q: got %d, want %d", first, got, want)
		}
	}
}

func FuzzItMakesNoDifferenceHowTheBytesArrive(f *testing.F) {
	for first := range firstBytes {
		f.Add([]byte(first))
	}
	f.Fuzz(func(t *testing.T, first []byte) {
		var sniffer sniff.Sniffer
		got := sniff.Unknown
		for i := 0; i < len(first) && got == sniff.Unknown; i++ {
			got = sniffer.Feed(first[i : i+1])
		}
		if want := sniff.Detect(first); got != want {
			t.Errorf("got %d byte by byte, and %d at once", got, want)
		}
	})
}
