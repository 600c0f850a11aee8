package server_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestSilentConnectionsMakeRoomOnTheAdminListener(t *testing.T) {
	r := newRig(t).start("")
	live := r.events("", "")
	conns := make([]net.Conn, 300)
	for i := range conns {
		conn := testnet.Must(r.DialListener(t.Context(), "tcp", r.daemon.Admin))(t)
		defer conn.Close()
		conns[i] = conn
	}
	r.call("POST /v1/sessions", `{"name":"work"}`).want(http.StatusCreated) // which is accepted after them all
	live.want("session", `"name":"work"`)

	// It is closed already, long before its head's time is up.
	testnet.Check(t, conns[0].SetDeadline(time.Now().Add(3*time.Second)))
	if _, err := conns[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection gave %v, want it closed", err)
	}
}
