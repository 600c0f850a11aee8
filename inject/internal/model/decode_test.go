package model

import (
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
)

func encode(t testing.TB, coding string, src io.Reader, options ...zstd.EOption) string {
	t.Helper()
	var out strings.Builder
	var w io.WriteCloser
	var err error
	switch coding {
	case "gzip":
		w, err = gzip.NewWriterLevel(&out, gzip.BestSpeed)
	case "zstd":
		w, err = zstd.NewWriter(&out, append(options, zstd.WithEncoderConcurrency(1))...)
	default:
		_, err = io.Copy(&out, src)
	}
	if w != nil {
		_, err = io.Copy(w, src)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// noise returns n letters that hardly compress.
func noise(n int) string {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, n)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}

// searchAfter returns a request that asks for a web search only at its end.
func searchAfter(text string) string {
	return `{"input":"` + text + `","tools":[{"type":"web_search"}]}`
}

func TestCodings(t *testing.T) {
	for _, coding := range []string{"gzip", "zstd"} {
		pack := func(s string) string { return encode(t, coding, strings.NewReader(s)) }
		body := searchAfter("hello")
		whole, large := pack(body), pack(searchAfter(noise(2*smallZstd)))
		for name, test := range map[string]struct {
			sent string
			want error
		}{
			"whole":          {whole, nil},
			"in two":         {pack(body[:20]) + pack("") + pack(body[20:]), nil},
			"large as sent":  {large, nil},
			"large decoded":  {pack(searchAfter(strings.Repeat("a", 3*stride))), nil},
			"one stride":     {pack(searchAfter(strings.Repeat("a", stride-len(searchAfter(""))))), nil},
			"a second value": {whole + whole, errTrailing},
			"garbage":        {whole + body, errCoding},
			"a stray byte":   {whole + "x", errCoding},
			"a late stray":   {large + "x", errCoding},
			"a cut second":   {whole + whole[:3], errCoding},
			"cut":            {whole[:len(whole)-1], errCoding},
			"wrong checksum": {whole[:len(whole)-1] + string([]byte{^whole[len(whole)-1]}), errCoding},
			"not encoded":    {body, errCoding},
		} {
			// The end may come after the last bytes, or with them.
			for _, sent := range []io.Reader{strings.NewReader(test.sent), iotest.DataErrReader(strings.NewReader(test.sent))} {
				got, err := ReadRequest(t.Context(), OpenAI, sent, " "+strings.ToUpper(coding))
				if !errors.Is(err, test.want) || err == nil && reach(got) != "web_search" {
					t.Errorf("%s, %s, from a %T: got %q, %v; want %v", coding, name, sent, reach(got), err, test.want)
				}
			}
		}
	}
}

func TestUnknownCodings(t *testing.T) {
	for _, coding := range []string{"br", "deflate", "gzip,gzip", "identity, gzip", "gzip,"} {
		for _, sent := range []string{`{}`, encode(t, "gzip", strings.NewReader(`{}`))} {
			if _, err := ReadRequest(t.Context(), OpenAI, strings.NewReader(sent), coding); !isMalformed(err) {
				t.Errorf("%q: got %v", coding, err)
			}
		}
	}
}

func TestZstdWindow(t *testing.T) {
	body := searchAfter(strings.Repeat("a", MaxZstdWindow))
	oneSegment, err := zstd.NewWriter(nil, zstd.WithSingleSegment(true))
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		sent string
		want error
	}{
		"8 MiB":       {encode(t, "zstd", strings.NewReader(body), zstd.WithWindowSize(MaxZstdWindow)), nil},
		"16 MiB":      {encode(t, "zstd", strings.NewReader(body), zstd.WithWindowSize(2*MaxZstdWindow)), ErrTooLarge},
		"one segment": {string(oneSegment.EncodeAll([]byte(body), nil)), ErrTooLarge},
	} {
		if _, err := ReadRequest(t.Context(), OpenAI, strings.NewReader(test.sent), "zstd"); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestBodyErrors(t *testing.T) {
	for _, coding := range []string{"", "gzip", "zstd"} {
		sent := encode(t, coding, strings.NewReader(searchAfter(noise(2*smallZstd))))
		for _, n := range []int{0, 5, len(sent) - 5, len(sent)} {
			// Decoders are apt to take this error for the end of their input.
			body := io.MultiReader(strings.NewReader(sent[:n]), iotest.ErrReader(io.ErrUnexpectedEOF))
			if _, err := ReadRequest(t.Context(), OpenAI, body, coding); !errors.Is(err, ErrUnreadable) || !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%q, after %d bytes: got %v", coding, n, err)
			}
		}
	}
}
