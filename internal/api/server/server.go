// Package server implements the HTTP handler of the admin API. The handlers are thin: they
// translate between HTTP and the components in [Options], which do the work.
//
// Start with [New], which lists every group of routes. Each request first passes the checks
// in guard.go. The routes are registered with the huma library (see route.go), which
// validates their input and generates the OpenAPI document from the Go types.
package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/files/tempdir"
	"github.com/sandstile/sandstile/internal/sandbox/supervisor"
	"github.com/sandstile/sandstile/internal/server/networklist"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Options holds the components that the API exposes.
type Options struct {
	// Tokens authenticates the callers.
	Tokens *Tokens
	// Hosts lists the names that are accepted in a request's Host header, in addition to
	// localhost and IP addresses.
	Hosts []allowlist.Host

	Sessions  *session.Registry
	Sandboxes *supervisor.Supervisor
	Proposals *patch.ProposalStore
	Scratch   tempdir.Root // where proposals keep their temporary files
	Records   *networklist.List
	Store     store.Backuper
	Filter    *filter.Filter
	Feed      *Feed
	Metrics   http.Handler
	CA        string // the filter's CA certificate, in PEM form
	Version   string

	// AutomaticPush returns the current settings for automatic pushes.
	AutomaticPush func() patch.Automatic
	// Export updates the folder of `serve --export`. It is called after a session has been
	// opened or ended, before the response is sent.
	Export func(context.Context) error
	// Ready returns nil if the filter accepts new requests, or else the reason why it does not.
	Ready func() error
	// Reload applies the configuration again. The text of its error is sent to the caller.
	Reload func(context.Context) (api.Reloaded, error)
	// Stop begins the shutdown and returns without waiting for it.
	Stop func()
}

type server struct {
	Options
	api huma.API
	mux *http.ServeMux
	// pagePatterns holds the mux patterns of the operations in pageOperations.
	pagePatterns map[string]bool
}

// New returns the handler of the admin listener.
func New(options Options) http.Handler {
	mux := http.NewServeMux()
	s := &server{
		Options:      options,
		api:          humago.New(mux, humaConfig(options.Version)),
		mux:          mux,
		pagePatterns: map[string]bool{},
	}
	s.addSessionRoutes()
	s.addSandboxRoutes()
	s.addProposalRoutes()
	s.addPushRoutes()
	s.addCredentialRoutes()
	s.addPendingRoutes()
	s.addRuleRoutes()
	s.addRecordRoutes()
	s.addExplainRoutes()
	s.addEventRoutes()
	s.addPageTokenRoutes()
	s.addProcessRoutes()
	s.addBackupRoute()
	return s.guard(http.HandlerFunc(s.dispatch))
}

func humaConfig(version string) huma.Config {
	const bearer = "adminToken"
	config := huma.DefaultConfig("Sandstile admin API", version)
	config.DocsPath = "" // huma's documentation page loads scripts from another site.
	config.SchemasPath, config.CreateHooks = "", nil
	config.Transformers = []huma.Transformer{appendValidationErrors}
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{bearer: {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{bearer: {}}}
	return config
}

// appendValidationErrors adds huma's validation errors to a problem's detail, so that
// clients find the cause of every error in the same field.
func appendValidationErrors(_ huma.Context, _ string, response any) (any, error) {
	if problem, ok := response.(*huma.ErrorModel); ok {
		for _, cause := range problem.Errors {
			problem.Detail += "; " + cause.Location + ": " + cause.Message
		}
	}
	return response, nil
}
