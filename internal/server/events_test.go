package server_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// An eventReader reads /v1/events as any client of server-sent events would.
type eventReader struct {
	t      testing.TB
	lines  *bufio.Scanner
	lastID string
}

func (ts *testServer) openEvents(query, lastID string) *eventReader {
	req := assert.Must(http.NewRequestWithContext(ts.t.Context(), http.MethodGet, "http://"+ts.server.Admin+"/v1/events"+query, nil))(ts.t)
	req.Header.Set("Authorization", "Bearer "+ts.token)
	req.Header.Set("Last-Event-ID", lastID)
	req.Close = true
	res := assert.Must((&http.Client{Transport: &http.Transport{}, Timeout: assert.Timeout}).Do(req))(ts.t)
	ts.t.Cleanup(func() { _ = res.Body.Close() })
	assert.Contains(ts.t, res.Header.Get("Content-Type"), "text/event-stream")
	return &eventReader{t: ts.t, lines: bufio.NewScanner(res.Body)}
}

// want checks the name and the data of the next event.
func (e *eventReader) want(name string, phrases ...string) {
	e.t.Helper()
	fields := map[string]string{}
	for e.lines.Scan() && e.lines.Text() != "" {
		field, value, _ := strings.Cut(e.lines.Text(), ": ")
		fields[field] = value
	}
	e.lastID = fields["id"]
	if fields["event"] != name || e.lastID == "" {
		e.t.Fatalf("got %v, %v, want a %s event", fields, e.lines.Err(), name)
	}
	assert.Contains(e.t, fields["data"], phrases...)
}

func TestEventsShowEachChangeAndResume(t *testing.T) {
	ts := newTestServer(t).start("hold: 1h")
	live := ts.openEvents("", "")
	ts.callAPI("POST /v1/sessions", `{"name":"work"}`).want(http.StatusCreated)
	live.want("session", `"name":"work"`, `"state":"open"`)
	start := live.lastID

	_, responseCh := ts.sandbox("work").startHeldRequest("GET http://a.test/x")
	live.want("pending", `"rule":"READ a.test"`, `"state":"waiting"`)
	live.want("request", `"path":"/x"`, `"outcome":"pending"`, `"open":true`)
	middle := live.lastID
	rule := decode[api.Rule](ts.callAPI("POST /v1/rules", `{"rule":"a.test","action":"deny","scope":"always"}`))
	assert.Receive(t, "the response", responseCh).want(http.StatusForbidden)
	ts.callAPI("GET /v1/sessions/work/requests", "") // Reading flushes the records.
	ts.callAPI("DELETE /v1/rules/"+rule.ID, "")
	ts.callAPI("DELETE /v1/sessions/work", "")

	for _, reader := range []*eventReader{live, ts.openEvents("?session=work", middle)} {
		reader.want("rule", rule.ID, `"removed":false`)
		reader.want("pending", `"state":"settled"`)
		reader.want("request", `"reason":"denied"`, `"open":false`)
		reader.want("rule", rule.ID, `"removed":true`)
		reader.want("session", `"state":"ended"`)
	}
	other := ts.openEvents("?session=default", start)
	other.want("rule", `"removed":false`)
	other.want("rule", `"removed":true`)

	ts.start("").openEvents("", live.lastID).want("reset")
	if live.lines.Scan() || live.lines.Err() != nil {
		t.Errorf("after a stop the stream gave %q, %v, want a clean end", live.lines.Text(), live.lines.Err())
	}
}
