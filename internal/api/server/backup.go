package server

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

const (
	databaseType = "application/vnd.sqlite3"
	// backupStallTimeout is how long a client may stop reading before it is disconnected. The
	// database's write-ahead log grows for as long as a backup is in progress.
	backupStallTimeout = 30 * time.Second
)

func (s *server) addBackupRoute() {
	op := operation("get-backup", http.MethodGet, "/v1/backup", "Get a consistent copy of the database")
	op = withResponse(op, databaseType, &huma.Schema{Type: huma.TypeString, Format: "binary"})
	register(s, op, func(context.Context, *struct{}) (*huma.StreamResponse, error) {
		return respondWithHandler(s.sendBackup), nil
	})
}

func (s *server) sendBackup(w http.ResponseWriter, r *http.Request) {
	s.Records.Flush(r.Context())
	responseStarted := false
	err := s.Store.Backup(r.Context(), func(size int64) io.Writer {
		responseStarted = true
		w.Header().Set("Content-Type", databaseType)
		// The length lets the client detect a truncated copy.
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		return deadlineWriter{w, backupStallTimeout}
	})
	if err != nil && !responseStarted {
		writeProblem(w, http.StatusInternalServerError, "the database cannot be read: "+err.Error())
	}
}
