package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func (ts *testServer) serverInfo() state.ServerInfo {
	return assert.Must(state.Folder(ts.path("state")).RunningServer())(ts.t)
}

// commandAuthHeader returns the Authorization header that a command would send.
func (ts *testServer) commandAuthHeader() string {
	return "Authorization: Bearer " + ts.serverInfo().Token
}

// followEvents opens a stream of events, and returns a channel that receives the error that ends it.
func (ts *testServer) followEvents(header string) <-chan error {
	client := assert.Must(client.New("http://"+ts.server.Admin, strings.TrimPrefix(header, "Authorization: Bearer ")))(ts.t)
	stream, ended := assert.Must(client.Follow(ts.t.Context(), ""))(ts.t), make(chan error, 1)
	go func() {
		defer client.Close()
		defer stream.Close()
		for {
			if _, err := stream.Next(); err != nil {
				ended <- err
				return
			}
		}
	}()
	return ended
}

func TestNewAdminTokenRevokesTokensDerivedFromTheOld(t *testing.T) {
	ts := newTestServer(t).start("")
	for _, step := range []struct{ settings, file string }{
		{"admin_token_file: first", "first"},
		{"admin_token_file: first", "first"},
		{"admin_token_file: second", "second"},
		{"", "state/admin-token"},
		{"", "state/admin-token"},
	} {
		old, unused := []string{"Authorization: Bearer " + ts.token, ts.pageAuthHeader(), ts.commandAuthHeader()}, ts.server.PageLink()
		var streams []<-chan error
		for _, header := range old {
			streams = append(streams, ts.followEvents(header))
		}
		ts.token += "-next"
		ts.writeFile(step.file, ts.token+"\n")
		ts.writeConfig(step.settings)
		ts.callAPI("GET /v1/rules", "").wantProblem(http.StatusUnauthorized) // The new token is not valid before the reload.
		ts.callAPI("POST /v1/reload", "", ts.commandAuthHeader()).want(http.StatusOK)

		for i, header := range old {
			ts.callAPI("GET /v1/rules", "", header).wantProblem(http.StatusUnauthorized)
			assert.ErrorContains(t, assert.Receive(t, "the stream's end", streams[i]))
		}
		ts.signIn(unused).wantProblem(http.StatusUnauthorized)
		for _, header := range []string{"Authorization: Bearer " + ts.token, ts.pageAuthHeader(), ts.commandAuthHeader()} {
			ts.callAPI("GET /v1/rules", "", header).want(http.StatusOK)
		}
		if got := ts.serverInfo().TokenFile; got != ts.path(step.file) {
			t.Errorf("serving.json names %s, want %s", got, step.file)
		}
	}
}

func TestReloadWithSameOrBadAdminTokenSignsNobodyOut(t *testing.T) {
	ts := newTestServer(t)
	ts.writeFile("token", "made-up-admin-token")
	ts.start("admin_token_file: token")
	page, commands := ts.pageAuthHeader(), ts.commandAuthHeader()
	assert.NoError(t, os.Rename(ts.path("token"), ts.path("moved")))
	ts.reload("admin_token_file: moved").want(http.StatusOK)
	ts.reload("admin_token_file: token").wantProblem(http.StatusUnprocessableEntity, "admin_token_file", "the old configuration stays")
	ts.writeFile("moved", "\n")
	ts.reload("admin_token_file: moved").wantProblem(http.StatusUnprocessableEntity, "one word")
	for _, header := range []string{page, commands} {
		ts.callAPI("GET /v1/rules", "", header).want(http.StatusOK)
	}
}

func TestCallIsRefusedIfTokenIsRevokedBeforeItsBodyArrives(t *testing.T) {
	ts := newTestServer(t).start("")
	conn := assert.Must(new(net.Dialer).DialContext(t.Context(), "tcp", ts.server.Admin))(t)
	defer conn.Close()
	const body = `{"rule":"*","action":"allow","scope":"always"}`
	assert.Must(fmt.Fprintf(conn, "POST /v1/rules HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", ts.token, len(body)))(t)
	replies := bufio.NewReader(conn)
	wantStatus := func(want int) {
		res := assert.Must(http.ReadResponse(replies, nil))(t)
		defer res.Body.Close()
		if res.StatusCode != want {
			t.Fatalf("got %s, want %d", res.Status, want)
		}
	}
	wantStatus(http.StatusContinue)

	ts.writeFile("token", "made-up-admin-token")
	ts.reload("admin_token_file: token").want(http.StatusOK)
	ts.token = "made-up-admin-token"
	assert.Must(io.WriteString(conn, body))(t)
	wantStatus(http.StatusUnauthorized)
	ts.wantRules()
}
