package decode_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/decode"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/openai"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// randomLetters returns n letters that hardly compress.
func randomLetters(n int) string {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, n)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}

// webSearchAfter returns a request whose web search tool is found only if all of text is read first.
func webSearchAfter(text string) string {
	return `{"input":"` + text + `","tools":[{"type":"web_search"}]}`
}

func TestCompressedRequestsAreDecodedCompletely(t *testing.T) {
	_, errTrailingData := modeltest.Read(t, openai.Requests, `{}{}`)
	assert.ErrorContains(t, errTrailingData, "after its JSON value")
	for _, coding := range []string{"gzip", "zstd"} {
		compress := func(s string) string { return modeltest.Compress(t, coding, strings.NewReader(s)) }
		body := webSearchAfter("hello")
		whole, large := compress(body), compress(webSearchAfter(randomLetters(2*decode.SmallZstdSize)))
		for name, test := range map[string]struct {
			encoded string
			want    error
		}{
			"whole":                  {whole, nil},
			"in several frames":      {compress(body[:20]) + compress("") + compress(body[20:]), nil},
			"large as sent":          {large, nil},
			"large decoded":          {compress(webSearchAfter(strings.Repeat("a", 3*decode.Quantum))), nil},
			"one quantum":            {compress(webSearchAfter(strings.Repeat("a", decode.Quantum-len(webSearchAfter(""))))), nil},
			"a second value":         {whole + whole, errTrailingData},
			"garbage":                {whole + body, decode.ErrCorrupt},
			"trailing byte":          {whole + "x", decode.ErrCorrupt},
			"trailing byte, large":   {large + "x", decode.ErrCorrupt},
			"truncated second frame": {whole + whole[:3], decode.ErrCorrupt},
			"truncated":              {whole[:len(whole)-1], decode.ErrCorrupt},
			"wrong checksum":         {whole[:len(whole)-1] + string([]byte{^whole[len(whole)-1]}), decode.ErrCorrupt},
			"not encoded":            {body, decode.ErrCorrupt},
		} {
			// A reader may return io.EOF after the last bytes, or together with them.
			for _, encoded := range []io.Reader{strings.NewReader(test.encoded), iotest.DataErrReader(strings.NewReader(test.encoded))} {
				got, err := openai.Requests.Read(t.Context(), encoded, " "+strings.ToUpper(coding))
				if !errors.Is(err, test.want) || err == nil && modeltest.Summary(got) != "web_search" {
					t.Errorf("%s, %s, from a %T: got %q, %v; want %v", coding, name, encoded, modeltest.Summary(got), err, test.want)
				}
			}
		}
	}
}

func TestUnknownCodingsAreRefused(t *testing.T) {
	for _, coding := range []string{"br", "deflate", "gzip,gzip", "identity, gzip", "gzip,"} {
		for _, encoded := range []string{`{}`, modeltest.Compress(t, "gzip", strings.NewReader(`{}`))} {
			if _, err := openai.Requests.Read(t.Context(), strings.NewReader(encoded), coding); !modeltest.IsMalformed(err) {
				t.Errorf("%q: got %v", coding, err)
			}
		}
	}
}

func TestZstdWindowIsLimited(t *testing.T) {
	body := webSearchAfter(strings.Repeat("a", decode.MaxZstdWindow))
	oneSegment, err := zstd.NewWriter(nil, zstd.WithSingleSegment(true))
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		encoded string
		want    error
	}{
		"8 MiB":       {modeltest.Compress(t, "zstd", strings.NewReader(body), zstd.WithWindowSize(decode.MaxZstdWindow)), nil},
		"16 MiB":      {modeltest.Compress(t, "zstd", strings.NewReader(body), zstd.WithWindowSize(2*decode.MaxZstdWindow)), model.ErrTooLarge},
		"one segment": {string(oneSegment.EncodeAll([]byte(body), nil)), model.ErrTooLarge},
	} {
		if _, err := openai.Requests.Read(t.Context(), strings.NewReader(test.encoded), "zstd"); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestBodyErrorsAreReportedAsUnreadable(t *testing.T) {
	for _, coding := range []string{"", "gzip", "zstd"} {
		encoded := modeltest.Compress(t, coding, strings.NewReader(webSearchAfter(randomLetters(2*decode.SmallZstdSize))))
		for _, n := range []int{0, 5, len(encoded) - 5, len(encoded)} {
			// Decoders tend to take this error for the end of their input.
			body := io.MultiReader(strings.NewReader(encoded[:n]), iotest.ErrReader(io.ErrUnexpectedEOF))
			if _, err := openai.Requests.Read(t.Context(), body, coding); !errors.Is(err, model.ErrUnreadable) || !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%q, after %d bytes: got %v", coding, n, err)
			}
		}
	}
}
