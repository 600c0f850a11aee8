package model

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
)

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestTheEstimateFollowsTheDensityOfText(t *testing.T) {
	dense := base64.StdEncoding.EncodeToString(randomBytes(30_000))
	// OpenAI's o200k_base makes 0.68 tokens of a byte of base64, and 0.57 of one of hex.
	for _, test := range []struct {
		provider    Provider
		body        string
		least, most float64 // for each byte
	}{
		{Anthropic, `{"system":"` + strings.Repeat("Please read the file and tell me what it does. ", 1000) + `"}`, 0.24, 0.26},
		{Anthropic, `{"system":"` + dense + `"}`, 0.68, 0.8},
		{OpenAI, `{"input":"` + hex.EncodeToString(randomBytes(20_000)) + `"}`, 0.57, 0.7},
		{OpenAI, inTools(`{"type":"function","parameters":{"` + dense[:10_000] + `":{}}}`), 0.68, 0.8},
		{Anthropic, inBlocks(`{"source":{"data":"` + dense + `","type":"text"}}`), 0.68, 0.8},
		{Anthropic, inBlocks(`{"source":{"data":"` + dense + `","type":"base64"}}`), 0.04, 0.05},
		{Anthropic, inBlocks(`{"type":"thinking","signature":"` + dense + `"}`), 0.24, 0.26},
		{OpenAI, inItems(`{"type":"reasoning","encrypted_content":"` + dense + `"}`), 0.24, 0.26},
		{OpenAI, `{"input":"` + strings.Repeat(`\u0434\u0430`, 5000) + `"}`, 0.08, 0.09}, // each has two bytes, once decoded
	} {
		if got := float64(mustRead(t, test.provider, test.body).Tokens) / float64(len(test.body)); got < test.least || got > test.most {
			t.Errorf("%.70s: got %.2f tokens a byte, want %.2f to %.2f", test.body, got, test.least, test.most)
		}
	}
}

func TestOnlyTextIsBoundedByItsSize(t *testing.T) {
	for body, isText := range map[string]bool{
		inBlocks(`{"type":"text","text":"hi"}`):                true,
		inTools(`{"name":"mine"}`):                             true,
		inBlocks(`{"source":{"data":"AAAA","type":"base64"}}`): false,
		inBlocks(image):                           false,
		inBlocks(`{"source":{"file_id":"f"}}`):    false,
		inTools(`{"type":"web_search_20250305"}`): false,
	} {
		if got := mustRead(t, Anthropic, body).MostTokens; got < int64(len(body)) || isText != (got < ContextWindow) {
			t.Errorf("%s may have %d tokens", body, got)
		}
	}
}
