package server

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
)

// sessionPath is the input of an operation whose only parameter is the session in its path.
type sessionPath struct {
	Session string `path:"session" doc:"A session's id or name"`
}

// sessionInput is the input of an operation that takes the session in its path, and a JSON body.
type sessionInput[T any] struct {
	Session string `path:"session" doc:"A session's id or name"`
	Body    T
}

// sessionQuery is the input of a list that can be narrowed to one session.
type sessionQuery struct {
	Session string `query:"session" doc:"List only the items of the session with this id or name"`
}

// idPath is the input of an operation whose only parameter is the id in its path.
type idPath struct {
	ID string `path:"id"`
}

// register registers handle for an operation. huma fills In from the request according to its
// struct tags, and writes Out as the response.
func register[In, Out any](s *server, op huma.Operation, handle func(context.Context, *In) (*Out, error)) {
	s.pagePatterns[op.Method+" "+op.Path] = slices.Contains(pageOperations, op.OperationID)
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		// The guard ran before the body was read, and the token may have been revoked since.
		if isRevoked(ctx) {
			return nil, huma.Error401Unauthorized(wrongTokenMessage)
		}
		out, err := handle(ctx, in)
		if err != nil {
			return nil, statusError(err)
		}
		return out, nil
	})
}

// statusError gives a handler's error its HTTP status, unless it already has one.
func statusError(err error) error {
	if _, ok := errors.AsType[huma.StatusError](err); ok {
		return err
	}
	switch {
	case errors.Is(err, session.ErrInvalid):
		return huma.Error422UnprocessableEntity(err.Error())
	case errors.Is(err, session.ErrNotFound):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, session.ErrConflict):
		return huma.Error409Conflict(err.Error())
	default:
		return huma.Error500InternalServerError("serve could not do that: " + err.Error())
	}
}

// dispatch passes a request to its route. For an unknown path or method it responds with a
// JSON problem like every other error, where the mux would respond with text.
func (s *server) dispatch(w http.ResponseWriter, r *http.Request) {
	if _, pattern := s.mux.Handler(r); pattern != "" {
		s.mux.ServeHTTP(w, r)
		return
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		writeProblem(w, http.StatusNotFound, "there is no such call: /openapi.json lists them")
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeProblem(w, http.StatusMethodNotAllowed, "this path takes only "+strings.Join(allowed, " and "))
}

// operation describes a route. The id and the summary appear in the OpenAPI document.
func operation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary}
}

// withStatusCreated makes an operation respond with 201 Created on success.
func withStatusCreated(op huma.Operation) huma.Operation {
	op.DefaultStatus = http.StatusCreated
	return op
}

// withoutSecurity documents that an operation needs no token. It only changes the OpenAPI
// document; the guard goes by publicPaths.
func withoutSecurity(op huma.Operation) huma.Operation {
	op.Security = []map[string][]string{{}}
	return op
}

// withResponse documents a successful response that the handler writes itself.
func withResponse(op huma.Operation, mediaType string, schema *huma.Schema) huma.Operation {
	op.Responses = map[string]*huma.Response{"200": describeResponse("OK", mediaType, schema)}
	return op
}

// withBinaryResponse documents the response of an operation that uses respondWithFile.
func withBinaryResponse(op huma.Operation) huma.Operation {
	return withResponse(op, binaryType, &huma.Schema{Type: huma.TypeString, Format: "binary"})
}

// withWarningResponse documents the responses of an operation that uses respondWithWarning.
func (s *server) withWarningResponse(op huma.Operation) huma.Operation {
	op.DefaultStatus = http.StatusNoContent
	op.Responses = map[string]*huma.Response{
		"202":     describeResponse("The change is in force, but could not be stored yet", jsonType, schemaFor[api.StorageWarning](s)),
		"default": describeResponse("Error", problemType, schemaFor[huma.ErrorModel](s)),
	}
	return op
}

func describeResponse(description, mediaType string, schema *huma.Schema) *huma.Response {
	return &huma.Response{Description: description, Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}
}

// schemaFor adds the schema of T to the OpenAPI document and returns a reference to it.
func schemaFor[T any](s *server) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}
