package server

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sandstile/sandstile/internal/api"
)

const (
	jsonType    = "application/json"
	problemType = "application/problem+json"
	binaryType  = "application/octet-stream"
)

// A jsonBody is the input or output of an operation that consists of a JSON body alone.
// huma recognises the body by the field's name.
type jsonBody[T any] struct {
	Body T
}

// respond turns a function's results into a handler's results, with value as the JSON body.
func respond[T any](value T, err error) (*jsonBody[T], error) { return &jsonBody[T]{value}, err }

// respondWithList responds with a list that always fits in one page.
func respondWithList[T any](items []T, err error) (*jsonBody[api.Page[T]], error) {
	if items == nil {
		items = []T{} // The API sends [] and never null.
	}
	return respond(api.Page[T]{Items: items}, err)
}

// respondWithWarning responds with 202 and the warning, or with 204 if the warning is empty.
func respondWithWarning(warning string) *huma.StreamResponse {
	return respondWithHandler(func(w http.ResponseWriter, _ *http.Request) {
		if warning == "" {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("Content-Type", jsonType)
		w.WriteHeader(http.StatusAccepted)
		_ = json.NewEncoder(w).Encode(api.StorageWarning{Warning: warning})
	})
}

// respondWithFile responds with the content of file and closes it. If the content is out of
// date, stale gives the reason, which is sent in the [api.StaleHeader].
func respondWithFile(file *os.File, stale, err error) (*huma.StreamResponse, error) {
	if err != nil {
		return nil, err
	}
	return respondWithHandler(func(w http.ResponseWriter, _ *http.Request) {
		defer file.Close()
		w.Header().Set("Content-Type", binaryType)
		if info, err := file.Stat(); err == nil {
			w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
		}
		if stale != nil {
			w.Header().Set(api.StaleHeader, url.QueryEscape(stale.Error()))
		}
		_, _ = io.Copy(w, file)
	}), nil
}

// respondWithHandler lets a net/http handler write an operation's response.
func respondWithHandler(handler http.HandlerFunc) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		r, w := humago.Unwrap(ctx)
		handler(w, r)
	}}
}

// writeProblem writes an error response in huma's format (RFC 9457), for code that runs
// outside huma.
func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.ErrorModel{Title: http.StatusText(status), Status: status, Detail: detail})
}

// A deadlineWriter fails any write that takes longer than timeout, which disconnects a
// client that has stopped reading.
type deadlineWriter struct {
	response http.ResponseWriter
	timeout  time.Duration
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.response).SetWriteDeadline(time.Now().Add(w.timeout))
	return w.response.Write(p)
}
