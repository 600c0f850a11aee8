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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func (r *rig) serving() state.Serving {
	return testnet.Must(state.Folder(r.path("state")).Serving())(r.t)
}

// asCommand returns the header that a command would send now.
func (r *rig) asCommand() string { return "Authorization: Bearer " + r.serving().Token }

// follow opens a stream of events, and returns a channel that gets its end.
func (r *rig) follow(header string) <-chan error {
	client := testnet.Must(client.New("http://"+r.daemon.Admin, strings.TrimPrefix(header, "Authorization: Bearer ")))(r.t)
	stream, ended := testnet.Must(client.Follow(r.t.Context(), ""))(r.t), make(chan error, 1)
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

func TestAReloadTakesUpAnotherAdminTokenAndRevokesAllThatCameFromTheOld(t *testing.T) {
	r := newRig(t).start("")
	for _, step := range []struct{ settings, file string }{
		{"admin_token_file: first", "first"},
		{"admin_token_file: first", "first"},
		{"admin_token_file: second", "second"},
		{"", "state/admin-token"},
		{"", "state/admin-token"},
	} {
		old, unused := []string{"Authorization: Bearer " + r.token, r.asPage(), r.asCommand()}, r.daemon.PageLink()
		var streams []<-chan error
		for _, header := range old {
			streams = append(streams, r.follow(header))
		}
		r.token += "-next"
		r.write(step.file, r.token+"\n")
		r.configure(step.settings)
		r.call("GET /v1/rules", "").wantProblem(http.StatusUnauthorized) // until the reload
		r.call("POST /v1/reload", "", r.asCommand()).want(http.StatusOK)

		for i, header := range old {
			r.call("GET /v1/rules", "", header).wantProblem(http.StatusUnauthorized)
			testnet.WantError(t, testnet.Receive(t, "the stream's end", streams[i]))
		}
		r.exchange(unused).wantProblem(http.StatusUnauthorized)
		for _, header := range []string{"Authorization: Bearer " + r.token, r.asPage(), r.asCommand()} {
			r.call("GET /v1/rules", "", header).want(http.StatusOK)
		}
		if got := r.serving().TokenFile; got != r.path(step.file) {
			t.Errorf("the note names %s, want %s", got, step.file)
		}
	}
}

func TestAReloadWithTheSameOrABadAdminTokenSignsNobodyOut(t *testing.T) {
	r := newRig(t)
	r.write("token", "made-up-admin-token")
	r.start("admin_token_file: token")
	page, commands := r.asPage(), r.asCommand()
	testnet.Check(t, os.Rename(r.path("token"), r.path("moved")))
	r.reload("admin_token_file: moved").want(http.StatusOK)
	r.reload("admin_token_file: token").wantProblem(http.StatusUnprocessableEntity, "admin_token_file", "the old configuration stays")
	r.write("moved", "\n")
	r.reload("admin_token_file: moved").wantProblem(http.StatusUnprocessableEntity, "one word")
	for _, header := range []string{page, commands} {
		r.call("GET /v1/rules", "", header).want(http.StatusOK)
	}
}

func TestACallWhoseBodyArrivesAfterItsTokenWasRevokedDoesNothing(t *testing.T) {
	r := newRig(t).start("")
	conn := testnet.Must(new(net.Dialer).DialContext(t.Context(), "tcp", r.daemon.Admin))(t)
	defer conn.Close()
	const body = `{"rule":"*","action":"allow","scope":"always"}`
	testnet.Must(fmt.Fprintf(conn, "POST /v1/rules HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", r.token, len(body)))(t)
	replies := bufio.NewReader(conn)
	wantStatus := func(want int) {
		res := testnet.Must(http.ReadResponse(replies, nil))(t)
		defer res.Body.Close()
		if res.StatusCode != want {
			t.Fatalf("got %s, want %d", res.Status, want)
		}
	}
	wantStatus(http.StatusContinue)

	r.write("token", "made-up-admin-token")
	r.reload("admin_token_file: token").want(http.StatusOK)
	r.token = "made-up-admin-token"
	testnet.Must(io.WriteString(conn, body))(t)
	wantStatus(http.StatusUnauthorized)
	r.wantRules()
}
