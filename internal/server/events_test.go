package server_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// An eventReader reads /v1/events as any client of server-sent events would.
type eventReader struct {
	t      testing.TB
	lines  *bufio.Scanner
	lastID string
}

func (r *rig) events(query, lastID string) *eventReader {
	req := testnet.Must(http.NewRequestWithContext(r.t.Context(), http.MethodGet, "http://"+r.daemon.Admin+"/v1/events"+query, nil))(r.t)
	req.Header.Set("Authorization", "Bearer "+r.token)
	req.Header.Set("Last-Event-ID", lastID)
	req.Close = true
	res := testnet.Must((&http.Client{Transport: &http.Transport{}, Timeout: testnet.Patience}).Do(req))(r.t)
	r.t.Cleanup(func() { _ = res.Body.Close() })
	testnet.WantText(r.t, res.Header.Get("Content-Type"), "text/event-stream")
	return &eventReader{t: r.t, lines: bufio.NewScanner(res.Body)}
}

// want checks the very next event.
func (e *eventReader) want(name string, phrases ...string) {
	e.t.Helper()
	fields := map[string]string{}
	for e.lines.Scan() && e.lines.Text() != "" {
		field, value, _ := strings.Cut(e.lines.Text(), ": ")
		fields[field] = value
	}
	if e.lastID = fields["id"]; fields["event"] != name || e.lastID == "" {
		e.t.Fatalf("got %v, %v, want a %s event", fields, e.lines.Err(), name)
	}
	testnet.WantText(e.t, fields["data"], phrases...)
}

func TestEventsShowEachChangeAndResume(t *testing.T) {
	r := newRig(t).start("hold: 1h")
	live := r.events("", "")
	r.call("POST /v1/sessions", `{"name":"work"}`).want(http.StatusCreated)
	live.want("session", `"name":"work"`, `"state":"open"`)
	start := live.lastID

	_, answered := r.sandbox("work").held("GET http://a.test/x")
	live.want("pending", `"rule":"READ a.test"`, `"state":"waiting"`)
	live.want("request", `"path":"/x"`, `"outcome":"pending"`, `"open":true`)
	middle := live.lastID
	rule := decode[api.Rule](r.call("POST /v1/rules", `{"rule":"a.test","action":"deny","scope":"always"}`))
	testnet.Receive(t, "the answer", answered).want(http.StatusForbidden)
	r.call("GET /v1/sessions/work/requests", "") // which writes them
	r.call("DELETE /v1/rules/"+rule.ID, "")
	r.call("DELETE /v1/sessions/work", "")

	for _, reader := range []*eventReader{live, r.events("?session=work", middle)} {
		reader.want("rule", rule.ID, `"removed":false`)
		reader.want("pending", `"state":"settled"`)
		reader.want("request", `"reason":"denied"`, `"open":false`)
		reader.want("rule", rule.ID, `"removed":true`)
		reader.want("session", `"state":"ended"`)
	}
	other := r.events("?session=default", start)
	other.want("rule", `"removed":false`)
	other.want("rule", `"removed":true`)

	if r.start("").events("", live.lastID).want("reset"); live.lines.Scan() || live.lines.Err() != nil {
		t.Errorf("after a stop the stream gave %q, %v, want a clean end", live.lines.Text(), live.lines.Err())
	}
}
