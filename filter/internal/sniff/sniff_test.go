package sniff

import "testing"

var detectTests = []struct {
	name, data string
	want       Protocol
}{
	{"ClientHello", "\x16\x03\x01\x02\x00\x01", TLS},
	{"TLS warning alert", "\x15\x03\x01\x00\x02\x01\x00", TLS},
	{"request line", "GET / HTTP/1.1\r\n", HTTP},
	{"sloppy request line", "\r\n\r\n get\t/a\vhttp/1.0", HTTP},
	{"HTTP/2 preface", "PRI * HTTP/2.0", HTTP},
	{"no bytes", "", Unknown},
	{"part of a request line", "GET /a-long-path", Unknown},
	{"part of a TLS record", "\x16\x03", Unknown},
	{"SSH", "SSH-2.0-OpenSSH_9.2 Debian\r\n", Other},
	{"Git", "0032git-upload-pack /repo.git\x00host=a.test\x00", Other},
	{"PostgreSQL", "\x00\x00\x00\x08\x04\xd2\x16\x2f", Other},
	{"MongoDB message of 278 bytes", "\x16\x01\x00\x00\x01\x00\x00\x00", Other},
	{"Redis", "*1\r\n$4\r\n GET / HTTP/1.1", Other},
}

func TestDetect(t *testing.T) {
	for _, test := range detectTests {
		if got := Detect([]byte(test.data)); got != test.want {
			t.Errorf("%s: got %d, want %d", test.name, got, test.want)
		}
	}
}

func FuzzDetectByteByByte(f *testing.F) {
	for _, test := range detectTests {
		f.Add([]byte(test.data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var d detector
		got := Unknown
		for i := 0; i < len(data) && got == Unknown; i++ {
			got = d.feed(data[i : i+1])
		}
		if want := Detect(data); got != want {
			t.Errorf("got %d byte by byte, but %d at once", got, want)
		}
	})
}
