package inject_test

import (
	"encoding/base64"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// randomText returns the same text of URL-safe base64 for the same seed.
func randomText(seed byte, length int) string {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.RawURLEncoding.EncodeToString(data)[:length]
}

func BenchmarkMask(b *testing.B) {
	const size = 4 << 20
	event := func(text string) string {
		event := "event: content_block_delta\ndata: " + `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"` + text + `"}}` + "\n\n"
		return strings.Repeat(event, size/len(event))
	}
	for _, key := range [][2]string{{"key", "sk-ant-api03-" + randomText(1, 95)}, {"jwt", jwt(`{"a":"`+randomText(2, 1000)+`"}`) + randomText(3, 342)}} {
		for _, reply := range [][2]string{
			{"events", event(`return \"the answer\", nil\n`)},
			{"escapes", event(`\u003ca href=\"https:\/\/example.com\/a%20b\"\u003e`)},
			{"image", `{"b64_json":"` + randomText(4, size) + `"}`},
		} {
			b.Run(key[0]+"/"+reply[0], func(b *testing.B) {
				swap, buf := swapFor(b, key[1]), make([]byte, 32<<10)
				b.SetBytes(int64(len(reply[1])))
				for b.Loop() {
					res := replyOf(strings.NewReader(reply[1]))
					testnet.Check(b, swap.MaskReply(res))
					testnet.Must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, res.Body, buf))(b)
				}
			})
		}
	}
}
