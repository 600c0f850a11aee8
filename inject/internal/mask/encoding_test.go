package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A sampleKey is a made-up key in the format of a real provider's.
type sampleKey struct{ public, random string }

func (k sampleKey) String() string { return k.public + k.random }

var sampleKeys = []sampleKey{
	{"sk-ant-api03-", randomText(1, 95)},
	{"sk-proj-", "???>>>" + randomText(2, 40)}, // The two base64 alphabets encode this differently.
	{"example_production_api_key_", "7" + randomText(3, 31)},
	{"eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString([]byte(`{"iss":"https://auth.example.com","sub":"someone"}`)) + ".", randomText(4, 86)},
	{"", hex.EncodeToString([]byte(randomText(5, 16)))},
}

func formatEachByte(format string) func(string) string {
	return func(text string) string {
		var encoded strings.Builder
		for _, b := range []byte(text) {
			fmt.Fprintf(&encoded, format, b)
		}
		return encoded.String()
	}
}

// encodings are the ways in which an origin might echo a text.
var encodings = func() map[string]func(string) string {
	all := map[string]func(string) string{
		"none":                   func(text string) string { return text },
		"hex":                    formatEachByte("%02x"),
		"hex in upper case":      formatEachByte("%02X"),
		"percent":                formatEachByte("%%%02X"),
		"JSON":                   formatEachByte(`\u%04x`),
		"JSON in upper case":     formatEachByte(`\u%04X`),
		"JSON in JSON":           formatEachByte(`\\u%04x`),
		"JSON for one character": func(text string) string { return text[:4] + formatEachByte(`\u%04x`)(text[4:5]) + text[5:] },
		"base64 in a URL":        func(text string) string { return url.QueryEscape(base64.RawStdEncoding.EncodeToString([]byte(text))) },
	}
	for name, alphabet := range map[string]*base64.Encoding{"base64": base64.RawStdEncoding, "base64url": base64.RawURLEncoding} {
		for _, padding := range []string{"", "\x00", "\x00\x00"} {
			all[fmt.Sprint(name, " at offset ", len(padding))] = func(text string) string { return alphabet.EncodeToString([]byte(padding + text)) }
		}
	}
	return all
}()

// isMasked ignores the characters at the edges of base64, which hold at most four bits of the secret.
func isMasked(encoding, got string) bool {
	if strings.HasPrefix(encoding, "base64") {
		got = got[3 : len(got)-3]
	}
	return strings.Trim(got, "*") == ""
}

func TestKeyAndAnyTwentyOfItsCharactersAreMaskedInEveryEncoding(t *testing.T) {
	for _, key := range append(sampleKeys, sampleKey{"", "a-short-key"}, sampleKey{"sk-ant-api03-", "Tiny12345"}) {
		whole := key.String()
		m, parts := New(whole), []string{whole, whole[:len(whole)-1]}
		for i := 0; i+20 <= len(key.random); i++ {
			parts = append(parts, key.random[i:i+20])
		}
		for name, encode := range encodings {
			for i, part := range parts {
				indent := strings.Repeat(" ", i%26) // This tries every alignment with the sampled chunks.
				got := m.Text(indent + "(" + encode(part) + ")")
				if inside := got[len(indent)+1 : len(got)-1]; !isMasked(name, inside) || got != indent+"("+inside+")" {
					t.Fatalf("%s of %q gave %q", name, part, got)
				}
			}
		}
	}
}

func TestPartlyEscapedKeyIsMasked(t *testing.T) {
	const key = `made/up+key&"=`
	for _, escaped := range []string{
		url.QueryEscape(key), strings.ToLower(url.QueryEscape(key)), `made/up%2Bkey%26%22%3D`,
		strings.Trim(string(assert.Must(json.Marshal(key))(t)), `"`), `made\/up+key&\"=`, `made/up+key\u0026\"\u003d`, `made/up\u002Bkey\u0026\"=`,
	} {
		if got, want := New(key).Text("<"+escaped+">"), "<"+strings.Repeat("*", len(escaped))+">"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKeyInWrappedBase64IsMaskedWhereverTheLineEnds(t *testing.T) {
	const lineLength = 76
	for _, key := range sampleKeys {
		m := New(key.String())
		for _, lineBreak := range []string{"\n", "\r\n", `\n`, `\r\n`} {
			for offset := range 57 {
				text := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("-", offset) + key.String() + "-"))
				wrapped := string(bytes.Join(slices.Collect(slices.Chunk([]byte(text), lineLength)), []byte(lineBreak)))
				masked := m.Text(wrapped)
				var unwrapped []byte
				for line := range slices.Chunk([]byte(masked), lineLength+len(lineBreak)) {
					unwrapped = append(unwrapped, line[:min(lineLength, len(line))]...)
				}
				randomPart := unwrapped[(offset+len(key.public))*4/3+2 : (offset+len(key.String()))*4/3]
				if len(bytes.Trim(randomPart, "*")) > 0 || strings.Contains(masked, `\*`) {
					t.Fatalf("%q became %q", wrapped, masked)
				}
			}
		}
	}
}

func TestPublicPrefixAndShortGuessesAreNotMasked(t *testing.T) {
	for _, key := range sampleKeys {
		m := New(key.String())
		// A right guess of the first characters must look like a wrong one.
		for _, guess := range []string{key.public + randomText(9, 90), key.public + key.random[:8] + "...", key.random[5:23]} {
			for name, encode := range encodings {
				if text := encode(guess); m.Text(text) != text {
					t.Errorf("%s of %q became %q", name, guess, m.Text(text))
				}
			}
		}
	}
}

func TestEveryEncodingIsMaskedHoweverTheStreamIsSplit(t *testing.T) {
	for _, key := range sampleKeys {
		m := New(key.String())
		pieces := []string{"\n", strings.Repeat("(", 30), strings.Repeat("Z", 300)}
		for _, encode := range encodings {
			pieces = append(pieces, encode(key.String()), encode(key.random[3:25]))
		}
		rapid.Check(t, func(r *rapid.T) {
			text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 4).Draw(r, "pieces"), "~")
			got, err := io.ReadAll(m.Reader(randomChunks(r, text)))
			if want := m.Text(text); err != nil || string(got) != want {
				r.Fatalf("got %q, %v, want %q", got, err, want)
			}
		})
	}
}

func TestEveryEncodingIsMaskedInHeadersFramesAndEvents(t *testing.T) {
	m := New(testKey)
	for name, encode := range encodings {
		encoded := encode(testKey)
		masked := m.Text(encoded)
		header := http.Header{}
		header.Set("X-Echo", encoded)
		header.Set("X-"+encoded, "1")
		m.Header(header)
		if !isMasked(name, masked) || header.Get("X-Echo") != masked || len(header) != 1 {
			t.Errorf("%s: the headers are %v", name, header)
		}
		if got := assert.Must(readWebSocket(m, strings.NewReader(frame(ws.OpText, true, encoded))))(t); string(got) != frame(ws.OpText, true, masked) {
			t.Errorf("%s: the frame is %q", name, got)
		}
		if got := passedWithoutDelay(t, "data: "+encoded+"\n\n"); got != "data: "+masked+"\n\n" {
			t.Errorf("%s: only %q of the event passed without delay", name, got)
		}
	}
}
