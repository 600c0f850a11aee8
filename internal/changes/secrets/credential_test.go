package secrets

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
)

func TestCredentialSearchFindsValueAtWindowBoundaries(t *testing.T) {
	const value, description = "made-up-value", "the credential test"
	find := CredentialFinder(func(_ context.Context, text []byte) (string, error) {
		if len(text) > MaxCredentialText {
			t.Errorf("%d bytes are searched at once", len(text))
		}
		if bytes.Contains(text, []byte(value)) {
			return description, nil
		}
		return "", nil
	})
	for _, offset := range []int{0, MaxCredentialText - len(value), MaxCredentialText - 1, 2*MaxCredentialText - credentialOverlap - 1} {
		padding := strings.Repeat(" ", offset)
		for text, want := range map[string]string{padding + value: description, padding + value[1:] + " ": ""} {
			if got, err := find.Search(t.Context(), strings.NewReader(text)); got != want || err != nil {
				t.Errorf("at offset %d: got %q and %v, want %q", offset, got, err, want)
			}
		}
	}
}

func TestEncodedSearchFindsStandInWithProvidersPrefix(t *testing.T) {
	find := CredentialFinder(func(context.Context, []byte) (string, error) { return "", nil })
	got, err := find.SearchEncoded(t.Context(), strings.NewReader("token: gho_"+string(inject.NewStandIn())))
	if got != "a stand-in" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}
