package server_test

import (
	"database/sql"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestCorruptionFoundByAReadStopsRequests(t *testing.T) {
	ts := newTestServer(t).start("allow: [a.example.com]")
	ts.HTTP("a.example.com", func(http.ResponseWriter, *http.Request) { t.Error("a request has left") })
	ts.stop()

	path := ts.path("state", "sandstile.db")
	db := assert.Must(sql.Open("sqlite", path))(t)
	var offset int64
	assert.NoError(t, db.QueryRowContext(t.Context(), "SELECT (rootpage - 1) * 4096 FROM sqlite_schema WHERE name = 'records_by_host'").Scan(&offset))
	assert.NoError(t, db.Close())
	file := assert.Must(os.OpenFile(path, os.O_WRONLY, 0))(t)
	assert.Must(file.WriteAt([]byte(strings.Repeat("nonsense", 512)), offset))(t)
	assert.NoError(t, file.Truncate(64<<20)) // A start does not check the records of so large a file.
	assert.NoError(t, file.Close())

	ts.start("allow: [a.example.com]")
	ts.callAPI("GET /v1/sessions/default/requests?host=a.example.com&outcome=allowed", "").wantProblem(http.StatusInternalServerError, "damaged", "restore a backup")
	ts.callAPI("GET /readyz", "").wantProblem(http.StatusServiceUnavailable)
	ts.sandbox("default").request("GET http://a.example.com/").want(http.StatusServiceUnavailable)

	assert.ErrorContains(t, ts.stopWithError(), "the last records were not written", "damaged")
	if !state.Folder(ts.path("state")).HadUncleanShutdown() {
		t.Error("the folder says that the shutdown was clean")
	}
}
