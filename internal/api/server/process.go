package server

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
)

const (
	pemType  = "application/x-pem-file"
	textType = "text/plain"
)

// addProcessRoutes adds the routes that control and monitor the server process.
func (s *server) addProcessRoutes() {
	register(s, operation("reload", http.MethodPost, "/v1/reload", "Read the configuration again and apply it"), s.reload)

	stop := operation("stop", http.MethodPost, "/v1/stop", "Begin a graceful shutdown, as SIGTERM does")
	stop.DefaultStatus = http.StatusAccepted
	register(s, stop, func(context.Context, *struct{}) (*struct{}, error) {
		s.Stop()
		return &struct{}{}, nil
	})

	s.addTextRoute(operation("get-ca", http.MethodGet, "/v1/ca.pem", "Get the certificate of the filter's CA"),
		pemType, staticText(pemType, s.CA))
	s.addTextRoute(operation("get-metrics", http.MethodGet, "/metrics", "Get the metrics in Prometheus's text format"),
		textType, s.Metrics)
	s.addTextRoute(withoutSecurity(operation("check-health", http.MethodGet, "/healthz", "Check that the process responds")),
		textType, healthHandler)
	s.addTextRoute(withoutSecurity(operation("check-readiness", http.MethodGet, "/readyz", "Check that the filter accepts new requests")),
		textType, http.HandlerFunc(s.serveReadiness))
}

func (s *server) reload(ctx context.Context, _ *struct{}) (*jsonBody[api.Reloaded], error) {
	// A caller that disconnects must not leave the configuration half applied.
	reloaded, err := s.Reload(context.WithoutCancel(ctx))
	if err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	return respond(reloaded, nil)
}

func (s *server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if err := s.Ready(); err != nil {
		writeProblem(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	healthHandler.ServeHTTP(w, r)
}

// addTextRoute registers an operation that has no input, and whose text response handler writes.
func (s *server) addTextRoute(op huma.Operation, mediaType string, handler http.Handler) {
	register(s, withResponse(op, mediaType, &huma.Schema{Type: huma.TypeString}),
		func(context.Context, *struct{}) (*huma.StreamResponse, error) {
			return respondWithHandler(handler.ServeHTTP), nil
		})
}

// NewMetricsHandler returns the handler of the metrics listener, which needs no token and
// serves only /metrics and /healthz.
func NewMetricsHandler(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /healthz", healthHandler)
	return mux
}

var healthHandler = staticText("text/plain; charset=utf-8", "ok\n")

// staticText returns a handler that always responds with text.
func staticText(mediaType, text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType)
		_, _ = io.WriteString(w, text)
	})
}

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
