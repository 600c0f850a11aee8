package mask

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const testKey = "made-up/Real+Key_0123456789"

var maskedKey = strings.Repeat("*", len(testKey))

// randomText returns URL-safe base64 that depends only on the seed.
func randomText(seed byte, length int) string {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.RawURLEncoding.EncodeToString(data)[:length]
}

// randomChunks returns a reader that delivers text in chunks of random lengths.
func randomChunks(r *rapid.T, text string) io.Reader {
	var chunks []io.Reader
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(r, "chunk")
		chunks = append(chunks, strings.NewReader(text[:n]))
		text = text[n:]
	}
	return io.MultiReader(chunks...)
}

// passedWithoutDelay returns how much of one write the reader passes on before the stream is cut.
func passedWithoutDelay(t *testing.T, written string) string {
	errCut := errors.New("cut")
	got, err := io.ReadAll(New(testKey).Reader(io.MultiReader(strings.NewReader(written), iotest.ErrReader(errCut))))
	if !errors.Is(err, errCut) {
		t.Errorf("got %v, want the origin's error", err)
	}
	return string(got)
}

func TestReaderMasksHoweverTheStreamIsSplit(t *testing.T) {
	m := New(testKey)
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{testKey, testKey[:9], testKey[9:], "made", "x", " ", "\n"}))
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(pieces.Draw(r, "pieces"), "")
		var got bytes.Buffer
		buf := make([]byte, rapid.IntRange(1, 80).Draw(r, "buffer"))
		if _, err := io.CopyBuffer(struct{ io.Writer }{&got}, m.Reader(randomChunks(r, text)), buf); err != nil {
			r.Fatal(err)
		}
		if want := strings.ReplaceAll(text, testKey, maskedKey); got.String() != want {
			r.Fatalf("got %q, want %q", got.String(), want)
		}
	})
}

func TestReaderDelaysOnlyTrailingTokenBytes(t *testing.T) {
	for written, want := range map[string]string{
		"data: {\"text\":\"made\"}\n\n": "data: {\"text\":\"made\"}\n\n",
		"key: " + testKey[:20]:          "key: ",
		"key: wrong-guess":              "key: ", // The delay must not tell a right guess from a wrong one.
	} {
		if got := passedWithoutDelay(t, written); got != want {
			t.Errorf("%q let %q through, want %q", written, got, want)
		}
	}
	if got := passedWithoutDelay(t, strings.Repeat("a", 1000)); len(got) < 1000-2*len(testKey) {
		t.Errorf("a long run let only %d bytes through", len(got))
	}
}

func TestFillerCannotCompleteTheSecret(t *testing.T) {
	if got := New("ab**").Text("abab**"); strings.Contains(got, "ab**") {
		t.Errorf("got %q", got)
	}
}

func BenchmarkMask(b *testing.B) {
	const size = 4 << 20
	events := func(text string) string {
		event := "event: content_block_delta\ndata: " + `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"` + text + `"}}` + "\n\n"
		return strings.Repeat(event, size/len(event))
	}
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"a":"` + randomText(2, 1000) + `"}`))
	for _, secret := range []struct{ name, text string }{
		{"key", "sk-ant-api03-" + randomText(1, 95)},
		{"jwt", "e30." + claims + ".made-up-signature" + randomText(3, 342)},
	} {
		for _, reply := range []struct{ name, text string }{
			{"events", events(`return \"the answer\", nil\n`)},
			{"escapes", events(`\u003ca href=\"https:\/\/example.com\/a%20b\"\u003e`)},
			{"image", `{"b64_json":"` + randomText(4, size) + `"}`},
		} {
			b.Run(secret.name+"/"+reply.name, func(b *testing.B) {
				m, buf := New(secret.text), make([]byte, 32<<10)
				b.SetBytes(int64(len(reply.text)))
				for b.Loop() {
					assert.Must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, m.Reader(strings.NewReader(reply.text)), buf))(b)
				}
			})
		}
	}
}
