package server

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sandstile/sandstile/internal/api"
)

const (
	jsonType    = "application/json"
	problemType = "application/problem+json"
)

type body[T any] struct {
	Body T
}

// whole answers with a list that is never long enough for a second page.
func whole[T any](items []T, err error) (*body[api.Page[T]], error) {
	return &body[api.Page[T]]{api.Page[T]{Items: items}}, err
}

func one[T any](item T, err error) (*body[T], error) { return &body[T]{item}, err }

// mayWarn describes a call that has no answer but its status, unless it has a warning.
func (s *server) mayWarn(op huma.Operation) huma.Operation {
	schema := s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[api.Warned](), true, "")
	problem := s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[huma.ErrorModel](), true, "")
	op.DefaultStatus = http.StatusNoContent
	op.Responses = map[string]*huma.Response{
		"202":     {Description: "In force, but not stored yet", Content: map[string]*huma.MediaType{jsonType: {Schema: schema}}},
		"default": {Description: "Error", Content: map[string]*huma.MediaType{problemType: {Schema: problem}}},
	}
	return op
}

// warned answers a call that mayWarn describes.
func warned(warning string) *huma.StreamResponse {
	return streamed(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if warning == "" {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("Content-Type", jsonType)
		w.WriteHeader(http.StatusAccepted)
		_ = json.NewEncoder(w).Encode(api.Warned{Warning: warning})
	}))
}

func opaque(op huma.Operation) huma.Operation {
	op.Responses = answers(opaqueType, &huma.Schema{Type: huma.TypeString, Format: "binary"})
	return op
}

func sendFile(file *os.File, stale, err error) (*huma.StreamResponse, error) {
	if err != nil {
		return nil, err
	}
	return streamed(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer file.Close()
		w.Header().Set("Content-Type", opaqueType)
		if info, err := file.Stat(); err == nil {
			w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
		}
		if stale != nil {
			w.Header().Set(api.StaleHeader, url.QueryEscape(stale.Error()))
		}
		_, _ = io.Copy(w, file)
	})), nil
}

// streamed lets a plain handler write a call's answer.
func streamed(handler http.Handler) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		r, w := humago.Unwrap(ctx)
		handler.ServeHTTP(w, r)
	}}
}

// answers describes a successful answer that is not JSON.
func answers(mediaType string, schema *huma.Schema) map[string]*huma.Response {
	return map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}}
}

// A deadlineWriter drops a reader that takes nothing for so long.
type deadlineWriter struct {
	to    http.ResponseWriter
	limit time.Duration
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.to).SetWriteDeadline(time.Now().Add(w.limit))
	return w.to.Write(p)
}
