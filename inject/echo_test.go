package inject_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A shapedKey is made up, in the shape of a provider's.
type shapedKey struct{ public, secret string }

func (k shapedKey) String() string { return k.public + k.secret }

var shapedKeys = []shapedKey{
	{"sk-ant-api03-", randomText(1, 95)},
	{"sk-proj-", "???>>>" + randomText(2, 40)}, // which differs between the alphabets of base64
	{"example_production_api_key_", "7" + randomText(3, 31)},
	{"eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString([]byte(`{"iss":"https://auth.example.com","sub":"someone"}`)) + ".", randomText(4, 86)},
	{"", hex.EncodeToString([]byte(randomText(5, 16)))},
}

func eachByte(format string) func(string) string {
	return func(text string) (escaped string) {
		for _, b := range []byte(text) {
			escaped += fmt.Sprintf(format, b)
		}
		return escaped
	}
}

// echoForms write a text as an origin might.
var echoForms = func() map[string]func(string) string {
	forms := map[string]func(string) string{
		"as it is": func(text string) string { return text },
		"hex":      eachByte("%02x"), "HEX": eachByte("%02X"), "percent": eachByte("%%%02X"),
		"JSON": eachByte(`\u%04x`), "JSON in upper case": eachByte(`\u%04X`), "JSON in JSON": eachByte(`\\u%04x`),
		"JSON for one character": func(text string) string { return text[:4] + eachByte(`\u%04x`)(text[4:5]) + text[5:] },
		"base64 in a URL":        func(text string) string { return url.QueryEscape(base64.RawStdEncoding.EncodeToString([]byte(text))) },
	}
	for name, encoding := range map[string]*base64.Encoding{"base64": base64.RawStdEncoding, "base64url": base64.RawURLEncoding} {
		for _, before := range []string{"", "\x00", "\x00\x00"} {
			forms[fmt.Sprint(name, " after ", len(before))] = func(text string) string { return encoding.EncodeToString([]byte(before + text)) }
		}
	}
	return forms
}()

// isMasked allows base64 the characters at its edges, which hold at most four bits of the text.
func isMasked(form, got string) bool {
	if strings.HasPrefix(form, "base64") {
		got = got[3 : len(got)-3]
	}
	return strings.Trim(got, "*") == ""
}

func TestEveryFormOfAKeyAndOfTwentyOfItsCharactersIsMasked(t *testing.T) {
	for _, key := range append(shapedKeys, shapedKey{"", "a-short-key"}, shapedKey{"sk-ant-api03-", "Tiny12345"}) {
		whole := key.String()
		swap, parts := swapFor(t, whole), []string{whole, whole[:len(whole)-1]}
		for i := 0; i+20 <= len(key.secret); i++ {
			parts = append(parts, key.secret[i:i+20])
		}
		for form, write := range echoForms {
			for i, part := range parts {
				before := strings.Repeat(" ", i%26) // so that it meets the search at every step
				got := swap.MaskText(before + "(" + write(part) + ")")
				if inside := got[len(before)+1 : len(got)-1]; !isMasked(form, inside) || got != before+"("+inside+")" {
					t.Fatalf("%s of %q gave %q", form, part, got)
				}
			}
		}
	}
}

func TestAKeyInWrappedBase64IsMaskedWhereverTheLineEnds(t *testing.T) {
	for _, key := range shapedKeys {
		swap := swapFor(t, key.String())
		for _, lineBreak := range []string{"\n", "\r\n", `\n`, `\r\n`} {
			for before := range 57 {
				text := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("-", before) + key.String() + "-"))
				wrapped := string(bytes.Join(slices.Collect(slices.Chunk([]byte(text), 76)), []byte(lineBreak)))
				masked := swap.MaskText(wrapped)
				var got []byte
				for line := range slices.Chunk([]byte(masked), 76+len(lineBreak)) {
					got = append(got, line[:min(76, len(line))]...)
				}
				secret := got[(before+len(key.public))*4/3+2 : (before+len(key.String()))*4/3]
				if len(bytes.Trim(secret, "*")) > 0 || strings.Contains(masked, `\*`) {
					t.Fatalf("%q became %q", wrapped, masked)
				}
			}
		}
	}
}

func TestWhatIsPublicInAKeyIsNotMasked(t *testing.T) {
	for _, key := range shapedKeys {
		swap := swapFor(t, key.String())
		// A right guess of the first characters must look like a wrong one.
		for _, honest := range []string{key.public + randomText(9, 90), key.public + key.secret[:8] + "...", key.secret[5:23]} {
			for form, write := range echoForms {
				if text := write(honest); swap.MaskText(text) != text {
					t.Errorf("%s of %q became %q", form, honest, swap.MaskText(text))
				}
			}
		}
	}
}

func TestEveryFormIsMaskedHoweverAReplyIsSplit(t *testing.T) {
	for _, key := range shapedKeys {
		swap := swapFor(t, key.String())
		pieces := []string{"\n", strings.Repeat("(", 30), strings.Repeat("Z", 300)}
		for _, write := range echoForms {
			pieces = append(pieces, write(key.String()), write(key.secret[3:25]))
		}
		rapid.Check(t, func(r *rapid.T) {
			text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 4).Draw(r, "pieces"), "~")
			got, err := io.ReadAll(maskedBody(t, swap, splitAnywhere(r, text)))
			if want := swap.MaskText(text); err != nil || string(got) != want {
				r.Fatalf("got %q, %v, want %q", got, err, want)
			}
		})
	}
}

func TestAnEncodedKeyIsMaskedInHeadersAndFramesAndDelaysNoEvent(t *testing.T) {
	for form, write := range echoForms {
		echoed := write(realKey)
		masked := swapFor(t, realKey).MaskText(echoed)
		res := replyOf(strings.NewReader(""), "X-Echo: "+echoed, "X-"+echoed+": 1")
		testnet.Check(t, swapFor(t, realKey).MaskReply(res))
		if !isMasked(form, masked) || res.Header.Get("X-Echo") != masked || len(res.Header) != 1 {
			t.Errorf("%s: the headers are %v", form, res.Header)
		}
		if got := testnet.Must(throughSocket(socketSwap(t), strings.NewReader(frame(ws.OpText, true, echoed))))(t); string(got) != frame(ws.OpText, true, masked) {
			t.Errorf("%s: the frame is %q", form, got)
		}
		if got := readOnce(t, "data: "+echoed+"\n\n"); got != "data: "+masked+"\n\n" {
			t.Errorf("%s: of the event, %q came at once", form, got)
		}
	}
}
