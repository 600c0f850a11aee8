package filter_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
)

func TestAReadOnlySessionOffersOnlyItsToolsAndReachesOnlyItsModel(t *testing.T) {
	const responses = "https://" + openAI + "/v1/responses"
	s := newModelBox(t, time.Hour, "*", "tool:web_search")
	s.makeReadOnly("read", "ours.read")
	inItem := func(tools string) string { return `{"input":[{"type":"additional_tools","tools":[` + tools + `]}]}` }
	const read = `{"type":"function","name":"read"}`

	s.post(messages, `{"tools":[{"name":"read"},{"type":"custom","name":"read"}]}`).want(t, http.StatusOK)
	s.post(responses, inItem(`{"tools":[`+read+`],"type":"namespace","name":"ours"},`+read)).want(t, http.StatusOK)
	for _, body := range []string{
		`{"tools":[{"name":"read"},{"name":"Bash"}]}`,
		`{"tools":[{"name":"Read"}]}`,
		`{"tools":[{}]}`,
		`{"tools":[{"type":"bash_20250124","name":"read"}]}`,
		`{"messages":[{"content":[{"type":"tool_addition","tool":{"definition":{"name":"Bash"}}}]}]}`,
		`{"tools":[` + strings.Repeat(`{"name":"read"},`, 1000) + `{"name":"Bash"}]}`,
		`{"mcp_servers":[{"type":"url","url":"https://example.com/"}]}`,
		webSearch, withImages("https://example.com/a.png"),
	} {
		s.post(messages, body).wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession, "read-only")
	}
	for _, body := range []string{
		inItem(`{"type":"custom","name":"exec"}`),
		inItem(`{"type":"namespace","name":"memories","tools":[` + read + `]}`),
		inItem(`{"type":"local_shell","name":"read"}`),
		inItem(`{"type":"function","name":"read","function":{"name":"exec"}}`),
		`{"functions":[{"name":"exec"}]}`,
	} {
		s.post(responses, body).wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession, "read-only")
	}
	s.wantReceived(2)

	s.ask("CONNECT example.com:443").wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession)
	s.get("http://example.com/").wantRefusal(t, http.StatusForbidden, filter.ReadOnlySession)
	s.get("http://sandstile.invalid/").want(t, http.StatusOK, ":\n  none")
	if s.wantNothingPending(); strings.Contains(strings.Join(s.rig.Lookups(), " "), "example.com") {
		t.Errorf("looked up %s", s.rig.Lookups())
	}
}
