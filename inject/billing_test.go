package inject_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/inject"
)

var billingHeaders = []string{
	"OpenAI-Organization: theirs", "OpenAI-Project: theirs", "openai_project: theirs", "ChatGPT-Account-ID: theirs",
	"anthropic-workspace-id: theirs", "anthropic-user-profile-id: theirs", "X-Other: theirs",
}

func TestTheSandboxCannotChooseWhoIsBilled(t *testing.T) {
	for _, c := range []struct {
		definition inject.Definition
		request    string
		headers    []string
	}{
		{oauth, claudeMessages, []string{bearer}},
		{oauth, "GET api.anthropic.com/api/web/domain_info", nil},
		{codex, responsesSocket, handshake},
		{search, "GET api.example.com/any", []string{bearer}},
	} {
		got := sent(t, load(t, c.definition, realKey), c.request, slices.Concat(c.headers, billingHeaders)...).Header
		for name, values := range got {
			if slices.Contains(values, "theirs") && name != "X-Other" {
				t.Errorf("%s went with %s", c.request, name)
			}
		}
		if got.Get("X-Other") != "theirs" {
			t.Errorf("%s lost a header: %v", c.request, got)
		}
	}

	for offered, want := range map[string][]string{
		"realtime, openai-organization.org-1, OpenAI-Project.proj_1, other": {"realtime, other"}, "openai-project.proj_1": nil, "a,b": {"a,b"},
	} {
		got := sent(t, load(t, codex, realKey), responsesSocket, slices.Concat(handshake, []string{"Sec-WebSocket-Protocol: " + offered})...).Header
		if !slices.Equal(got.Values("Sec-WebSocket-Protocol"), want) {
			t.Errorf("%q was sent as %v", offered, got)
		}
	}
}

func TestACredentialsHeadersReplaceTheSandboxs(t *testing.T) {
	d := chatGPT
	d.Headers = map[string]string{"openai-project": "ours-${plan}", "ChatGPT-Account-ID": "ours", "X-Other": ""}
	got := sent(t, load(t, d, codexSignIn(realKey, "signed-in")), codexResponses, append([]string{bearer}, billingHeaders...)...).Header
	want := headerOf("", "Authorization: Bearer "+realKey, "Accept-Encoding: identity", "OpenAI-Project: ours-${plan}", "ChatGPT-Account-ID: ours")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("headers (-want +got):\n%s", diff)
	}
}
