package schema_test

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
	"github.com/sandstile/sandstile/inject/internal/openai"
)

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestEstimateFollowsTheDensityOfText(t *testing.T) {
	dense := base64.StdEncoding.EncodeToString(randomBytes(30_000))
	// OpenAI's o200k_base tokenizer makes 0.68 tokens per byte of base64, and 0.57 per byte of hex.
	for _, test := range []struct {
		schema   *schema.Schema
		body     string
		min, max float64 // tokens per byte
	}{
		{anthropic.Requests, `{"system":"` + strings.Repeat("Please read the file and tell me what it does. ", 1000) + `"}`, 0.24, 0.26},
		{anthropic.Requests, `{"system":"` + dense + `"}`, 0.68, 0.8},
		{openai.Requests, `{"input":"` + hex.EncodeToString(randomBytes(20_000)) + `"}`, 0.57, 0.7},
		{openai.Requests, modeltest.WithTools(`{"type":"function","parameters":{"` + dense[:10_000] + `":{}}}`), 0.68, 0.8},
		{anthropic.Requests, modeltest.WithBlocks(`{"source":{"data":"` + dense + `","type":"text"}}`), 0.68, 0.8},
		{anthropic.Requests, modeltest.WithBlocks(`{"source":{"data":"` + dense + `","type":"base64"}}`), 0.04, 0.05},
		{anthropic.Requests, modeltest.WithBlocks(`{"type":"thinking","signature":"` + dense + `"}`), 0.24, 0.26},
		{openai.Requests, modeltest.WithItems(`{"type":"reasoning","encrypted_content":"` + dense + `"}`), 0.24, 0.26},
		{openai.Requests, `{"input":"` + strings.Repeat(`\u0434\u0430`, 5000) + `"}`, 0.08, 0.09}, // Each escape decodes to two bytes.
	} {
		if got := float64(modeltest.MustRead(t, test.schema, test.body).Tokens) / float64(len(test.body)); got < test.min || got > test.max {
			t.Errorf("%.70s: got %.2f tokens per byte, want %.2f to %.2f", test.body, got, test.min, test.max)
		}
	}
}

func TestMaxTokensDependsOnSizeOnlyForText(t *testing.T) {
	for body, isText := range map[string]bool{
		modeltest.WithBlocks(`{"type":"text","text":"hi"}`):                true,
		modeltest.WithTools(`{"name":"mine"}`):                             true,
		modeltest.WithBlocks(`{"source":{"data":"AAAA","type":"base64"}}`): false,
		modeltest.WithBlocks(modeltest.ImageBlock):                         false,
		modeltest.WithBlocks(`{"source":{"file_id":"f"}}`):                 false,
		modeltest.WithTools(`{"type":"web_search_20250305"}`):              false,
	} {
		if got := modeltest.MustRead(t, anthropic.Requests, body).MaxTokens; got < int64(len(body)) || isText != (got < model.ContextWindow) {
			t.Errorf("%s may have %d tokens", body, got)
		}
	}
}

func TestMediaIsNotCountedAsText(t *testing.T) {
	blob := strings.Repeat("A", 1_000_000)
	for _, test := range []struct {
		schema *schema.Schema
		body   string
		want   int64
	}{
		{anthropic.Requests, modeltest.WithBlocks(`{"source":{"data":"` + blob + `","type":"base64"}}`), model.MediaTokens},
		{anthropic.Requests, modeltest.WithBlocks(`{"source":{"data":"` + blob + `","type":"text"}}`), 250_000},
		{openai.Requests, modeltest.WithParts(`{"image_url":"data:image/png;base64,` + blob + `"}`), model.MediaTokens},
		{openai.Requests, modeltest.WithParts(`{"file_data":"` + blob + `"}`), model.MediaTokens},
		{openai.Requests, modeltest.WithBlocks(`{"input_audio":{"data":"` + blob + `"}}`), model.MediaTokens},
		{openai.Requests, modeltest.WithItems(`{"result":"` + blob + `","type":"image_generation_call"}`), model.MediaTokens},
		{openai.Requests, modeltest.WithParts(`{"text":"data:` + blob + `"}`), 250_000},
	} {
		if got := modeltest.MustRead(t, test.schema, test.body).Tokens; got < test.want || got > test.want+50 {
			t.Errorf("%.80s: got %d tokens, want about %d", test.body, got, test.want)
		}
	}
}
