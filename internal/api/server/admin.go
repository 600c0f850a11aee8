// Package server is the admin API, and the client that the commands use for it.
package server

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/files/tempdir"
	"github.com/sandstile/sandstile/internal/sandbox/supervisor"
	"github.com/sandstile/sandstile/internal/server/netlist"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Options are the parts that the API is a front for.
type Options struct {
	Tokens *Tokens
	// Hosts may be in a request's Host, besides localhost and address literals.
	Hosts []allowlist.Host

	Sessions  *session.Registry
	Sandboxes *supervisor.Supervisor
	Proposals *patch.Waiting
	Scratch   tempdir.Root // for the proposals
	Automatic func() patch.Automatic
	Records   *netlist.List
	Store     *store.Store
	Filter    *filter.Filter
	Feed      *Feed
	Metrics   http.Handler
	CA        string // in PEM form
	// Export is called after a session has been opened or ended, before that is answered.
	Export func(context.Context) error
	// Ready returns why new requests would not be carried, or nil.
	Ready func() error
	// Reload fails with an error for the user.
	Reload func(context.Context) (api.Reloaded, error)
	// Stop does not wait.
	Stop    func()
	Version string
}

type server struct {
	Options
	api     huma.API
	mux     *http.ServeMux
	forPage map[string]bool // the patterns of pageCalls
}

// New returns the handler of the admin listener.
func New(options Options) http.Handler {
	const bearer = "adminToken"
	config := huma.DefaultConfig("Sandstile admin API", options.Version)
	config.DocsPath = "" // that page loads scripts from another site
	config.SchemasPath, config.CreateHooks = "", nil
	config.Transformers = []huma.Transformer{detailCauses}
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{bearer: {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{bearer: {}}}

	mux := http.NewServeMux()
	s := &server{Options: options, api: humago.New(mux, config), mux: mux, forPage: map[string]bool{}}
	s.addSessionRoutes()
	s.addSandboxRoutes()
	s.addProposalRoutes()
	s.addPushRoutes()
	s.addCredentialRoutes()
	s.addPendingRoutes()
	s.addRuleRoutes()
	s.addRecordRoutes()
	s.addAdviceRoutes()
	s.addEventRoutes()
	s.addPageRoutes()
	s.addOperationRoutes()
	s.addBackupRoute()
	return s.guard(unknownAsProblem(mux))
}

// detailCauses puts what validation found into the problem's detail, where every
// other error has its cause.
func detailCauses(_ huma.Context, _ string, answer any) (any, error) {
	if problem, ok := answer.(*huma.ErrorModel); ok {
		for _, cause := range problem.Errors {
			problem.Detail += "; " + cause.Location + ": " + cause.Message
		}
	}
	return answer, nil
}

type sessionPath struct {
	Session string `path:"session" doc:"A session's id or name"`
}

type sessionQuery struct {
	Session string `query:"session" doc:"Only this session, by id or name"`
}

type idPath struct {
	ID string `path:"id"`
}

// route registers a call, and gives the registry's errors their statuses.
func route[In, Out any](s *server, op huma.Operation, handle func(context.Context, *In) (*Out, error)) {
	s.forPage[op.Method+" "+op.Path] = slices.Contains(pageCalls, op.OperationID)
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		if isRevoked(ctx) { // while its body was arriving
			return nil, huma.Error401Unauthorized(wrongToken)
		}
		out, err := handle(ctx, in)
		switch _, hasStatus := errors.AsType[huma.StatusError](err); {
		case err == nil, hasStatus:
			return out, err
		case errors.Is(err, session.ErrInvalid):
			return nil, huma.Error422UnprocessableEntity(err.Error())
		case errors.Is(err, session.ErrNotFound):
			return nil, huma.Error404NotFound(err.Error())
		case errors.Is(err, session.ErrConflict):
			return nil, huma.Error409Conflict(err.Error())
		}
		return nil, huma.Error500InternalServerError("serve could not do that: " + err.Error())
	})
}

func operation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary}
}

func created(op huma.Operation) huma.Operation {
	op.DefaultStatus = http.StatusCreated
	return op
}
