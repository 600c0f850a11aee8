package server_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestAdminListenerEvictsTheOldestIdleConnection(t *testing.T) {
	ts := newTestServer(t).start("")
	live := ts.openEvents("", "")
	conns := make([]net.Conn, 300)
	for i := range conns {
		conn := assert.Must(ts.DialListener(t.Context(), "tcp", ts.server.Admin))(t)
		defer conn.Close()
		conns[i] = conn
	}
	ts.callAPI("POST /v1/sessions", `{"name":"work"}`).want(http.StatusCreated) // This connection is accepted after all the others.
	live.want("session", `"name":"work"`)

	// The oldest connection must be closed long before the timeout for its headers.
	assert.NoError(t, conns[0].SetDeadline(time.Now().Add(3*time.Second)))
	if _, err := conns[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection gave %v, want it closed", err)
	}
}
