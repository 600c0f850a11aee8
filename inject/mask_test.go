package inject_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var stars = strings.Repeat("*", len(realKey))

func swapFor(t testing.TB, value string) *inject.Swap {
	key, request := load(t, search, value), "GET api.example.com/any"
	if !strings.Contains(value, `"`) {
		key, request = load(t, codex, value), "POST api.openai.com/v1/responses"
	}
	return testnet.Must(check(t, inject.Keyring{key}, request, bearer))(t)
}

func replyOf(body io.Reader, headers ...string) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Header: headerOf("", headers...), Body: io.NopCloser(body)}
}

func maskedBody(t testing.TB, swap *inject.Swap, body io.Reader, headers ...string) io.Reader {
	res := replyOf(body, headers...)
	testnet.Check(t, swap.MaskReply(res))
	t.Cleanup(func() { _ = res.Body.Close() })
	return res.Body
}

func TestMaskingHoldsHoweverTheStreamIsSplit(t *testing.T) {
	swap := swapFor(t, realKey)
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{realKey, realKey[:9], realKey[9:], "made", "x", " ", "\n"}))
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(pieces.Draw(r, "pieces"), "")
		var got bytes.Buffer
		buf := make([]byte, rapid.IntRange(1, 80).Draw(r, "buffer"))
		if _, err := io.CopyBuffer(struct{ io.Writer }{&got}, maskedBody(t, swap, splitAnywhere(r, text)), buf); err != nil {
			r.Fatal(err)
		}
		if want := strings.ReplaceAll(text, realKey, stars); got.String() != want {
			r.Fatalf("got %q, want %q", got.String(), want)
		}
	})
}

func TestAValueThatStartsWithThePreviousOneIsMaskedWhole(t *testing.T) {
	key := load(t, oauth, realKey[:10])
	rewrite(t, key, realKey)
	body := maskedBody(t, testnet.Must(use(t, key))(t), iotest.OneByteReader(strings.NewReader(realKey+" "+realKey[:10])))
	if got := string(testnet.Must(io.ReadAll(body))(t)); got != stars+" "+stars[:10] {
		t.Errorf("got %q", got)
	}
}

// readOnce returns what one write of the origin lets through before it is cut.
func readOnce(t *testing.T, written string) string {
	errCut := errors.New("cut")
	got, err := io.ReadAll(maskedBody(t, swapFor(t, realKey), io.MultiReader(strings.NewReader(written), iotest.ErrReader(errCut))))
	if !errors.Is(err, errCut) {
		t.Errorf("got %v, want the origin's error", err)
	}
	return string(got)
}

func TestOnlyATrailingRunOfTokenBytesIsHeldBack(t *testing.T) {
	for written, want := range map[string]string{
		"data: {\"text\":\"made\"}\n\n": "data: {\"text\":\"made\"}\n\n",
		"key: " + realKey[:20]:          "key: ",
		"key: wrong-guess":              "key: ", // or the delay would tell a right guess from a wrong one
	} {
		if got := readOnce(t, written); got != want {
			t.Errorf("%q let %q through, want %q", written, got, want)
		}
	}
	if got := readOnce(t, strings.Repeat("a", 1000)); len(got) < 1000-2*len(realKey) {
		t.Errorf("a long run let only %d bytes through", len(got))
	}
}

func TestEscapedSpellingsAreMaskedToo(t *testing.T) {
	const key = `made/up+key&"=`
	for _, spelling := range []string{
		url.QueryEscape(key), strings.ToLower(url.QueryEscape(key)), `made/up%2Bkey%26%22%3D`,
		strings.Trim(string(testnet.Must(json.Marshal(key))(t)), `"`), `made\/up+key&\"=`, `made/up+key\u0026\"\u003d`, `made/up\u002Bkey\u0026\"=`,
	} {
		if got, want := swapFor(t, key).MaskText("<"+spelling+">"), "<"+strings.Repeat("*", len(spelling))+">"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFillerCannotCompleteTheValue(t *testing.T) {
	if got := swapFor(t, "ab**").MaskText("abab**"); strings.Contains(got, "ab**") {
		t.Errorf("got %q", got)
	}
}

func TestHeadersAndTrailersAreMasked(t *testing.T) {
	const key = "made-up-KEY"
	res := replyOf(strings.NewReader(""), "X-Echo: Bearer "+key, "X-"+key+": 1", "Set-Cookie: session=new", "Set-Cookie: __cf_bm="+key)
	testnet.Check(t, swapFor(t, key).MaskReply(res))
	res.Trailer = headerOf("", "X-Echo: "+key, "Set-Cookie: session=new") // as the end of a body sets them
	testnet.Check(t, res.Body.Close())

	if diff := cmp.Diff(headerOf("", "X-Echo: Bearer ***********", "Set-Cookie: __cf_bm=***********"), res.Header); diff != "" {
		t.Errorf("headers (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(headerOf("", "X-Echo: ***********"), res.Trailer); diff != "" {
		t.Errorf("trailers (-want +got):\n%s", diff)
	}
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

func compressors(t *testing.T) map[string]func(io.Writer) compressor {
	return map[string]func(io.Writer) compressor{
		"GZIP": func(w io.Writer) compressor { return gzip.NewWriter(w) },
		"zstd": func(w io.Writer) compressor { return testnet.Must(zstd.NewWriter(w))(t) },
	}
}

func TestAStreamOfWholeFramesEndsAsItsBodyDoes(t *testing.T) {
	for coding, newWriter := range compressors(t) {
		for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
			wire, origin := io.Pipe()
			body := maskedBody(t, swapFor(t, realKey), wire, "Content-Encoding: "+coding)
			for range 2 {
				var frame bytes.Buffer
				w := newWriter(&frame)
				testnet.Must(io.WriteString(w, "event\n"))(t)
				testnet.Check(t, w.Close())
				go func() { _, _ = frame.WriteTo(origin) }()
				testnet.Must(io.ReadFull(body, make([]byte, len("event\n"))))(t) // before the next frame starts
			}
			origin.CloseWithError(end)
			if _, err := io.ReadAll(body); (err == nil) != errors.Is(end, io.EOF) {
				t.Errorf("%s: a body that ends with %v gives %v", coding, end, err)
			}
		}
	}
}

func TestCompressedRepliesAreDecodedAsTheyCome(t *testing.T) {
	for coding, newWriter := range compressors(t) {
		t.Run(coding, func(t *testing.T) {
			var wire bytes.Buffer
			w := newWriter(&wire)
			defer w.Close()
			body := maskedBody(t, swapFor(t, realKey), &wire, "Content-Encoding: "+coding) // before there is a byte to read
			for range 2 {
				testnet.Must(io.WriteString(w, "data: "+realKey+"\n\n"))(t)
				testnet.Check(t, w.Flush())
				want := "data: " + stars + "\n\n"
				got := make([]byte, len(want))
				if _, err := io.ReadFull(body, got); err != nil || string(got) != want {
					t.Fatalf("got %q, %v, want %q", got, err, want)
				}
			}
			if _, err := io.ReadAll(body); err == nil {
				t.Error("a stream that was cut before its end looked complete")
			}
		})
	}
}

func TestAReplyThatCannotBeReadIsRefused(t *testing.T) {
	for _, headers := range [][]string{{"Content-Encoding: br"}, {"Content-Encoding: gzip, gzip"}, {"Content-Encoding: identity", "Content-Encoding: gzip"}} {
		res := replyOf(strings.NewReader("x"), headers...)
		testnet.WantError(t, swapFor(t, realKey).MaskReply(res), "content coding")
		testnet.Check(t, res.Body.Close())
	}
}
