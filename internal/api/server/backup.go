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
	// backupPatience drops a reader that has stalled, since the database's log grows until it is done.
	backupPatience = 30 * time.Second
)

func (s *server) addBackupRoute() {
	op := operation("get-backup", http.MethodGet, "/v1/backup", "Get a consistent copy of the database")
	op.Responses = answers(databaseType, &huma.Schema{Type: huma.TypeString, Format: "binary"})
	route(s, op, func(context.Context, *struct{}) (*huma.StreamResponse, error) {
		return streamed(http.HandlerFunc(s.sendBackup)), nil
	})
}

func (s *server) sendBackup(w http.ResponseWriter, r *http.Request) {
	s.Records.Flush(r.Context())
	begun := false
	err := s.Store.Backup(r.Context(), func(size int64) io.Writer {
		begun = true
		w.Header().Set("Content-Type", databaseType)
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10)) // by which a client knows a copy that was cut
		return deadlineWriter{w, backupPatience}
	})
	if err != nil && !begun {
		writeProblem(w, http.StatusInternalServerError, "the database cannot be read: "+err.Error())
	}
}
