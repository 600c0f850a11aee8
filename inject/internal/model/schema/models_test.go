package schema_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
	"github.com/sandstile/sandstile/inject/internal/openai"
)

func TestOtherModelsAreFound(t *testing.T) {
	for body, want := range map[string][]string{
		`{"model":"m","models":[],"fallbacks":null,"metadata":{"model":"x"}}`:      nil,
		`{"models":["a","b","a"],"providerOptions":{"gateway":{"models":["c"]}}}`:  {"a", "b", "c"},
		`{"fallbacks":["a",{"model":"b","speed":"fast","thinking":{"type":"x"}}]}`: {"a", "b"},
		`{"fallbacks":[{"m":["a"],"model":"b","fallbacks":["c"]}]}`:                {"a", "b", "c"},
		`{"context_window_fallbacks":[{"m":["a"]}]}`:                               {"a", ""},
		`{"tools":[{"type":"advisor_20260301","model":"a"}]}`:                      {"a"},
		`{"fallbacks":"default"}`:                                                  {""},
		`{"preset":"p"}`:                                                           {""},
		`{"user_config":{"model_list":[]}}`:                                        {""},
	} {
		for _, s := range []*schema.Schema{anthropic.Requests, openai.Requests} {
			if got := modeltest.MustRead(t, s, body).OtherModels; !slices.Equal(got, want) {
				t.Errorf("%s: got %q, want %q", body, got, want)
			}
		}
	}
}

func TestTooManyOtherModelsCountAsUnknown(t *testing.T) {
	got := modeltest.MustRead(t, openai.Requests, `{"models":[`+modeltest.Numbered(1000, `"m%d"`)+`]}`).OtherModels
	if len(got) != model.MaxOtherModels+1 || !slices.Contains(got, "") {
		t.Errorf("got %q", got)
	}
}

func TestBodyCannotGiveAGatewayItsOwnKeyOrServer(t *testing.T) {
	for _, table := range []*schema.Schema{anthropic.Requests, openai.Requests} {
		for body, refused := range map[string]bool{
			`{"api_key":"theirs"}`: true,
			`{"fallbacks":[{"model":"m","api_base":"https://example.com"}]}`:           true,
			`{"headers":{"Authorization":"Bearer theirs"}}`:                            true,
			`{"extra_headers":{"x-api-key":"theirs"}}`:                                 true,
			`{"headers":{"X-Initiator":"user"},"metadata":{"api_key":"only a label"}}`: false,
		} {
			if _, err := table.Read(t.Context(), strings.NewReader(body), ""); (err != nil) != refused {
				t.Errorf("%s: got %v", body, err)
			}
		}
	}
}
