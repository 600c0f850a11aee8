package server

import (
	"context"
	"errors"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
)

// openExport writes a sidecar's export folder, and starts the writer that keeps it up to date.
func (s *Server) openExport(context.Context) error {
	if s.options.Export == "" {
		return nil
	}
	if err := s.options.Export.Create(); err != nil {
		return err
	}
	if err := s.writeExport(); err != nil {
		return err
	}
	s.exportWriter = s.startWriter("the export", s.writeExport)
	return nil
}

// updateExport has the export written again, and waits up to a few seconds for that.
func (s *Server) updateExport(ctx context.Context) error {
	if s.exportWriter == nil {
		return nil
	}
	return s.exportWriter.Flush(ctx)
}

// writeExport exports the default session's environment, or removes it if that session has ended. After
// a failure, the server is not ready until a later call succeeds.
func (s *Server) writeExport() error {
	env, err := s.sessions.Environment(context.Background(), api.DefaultSession, environment.SandboxView{Home: environment.AnyHome})
	switch {
	case errors.Is(err, session.ErrNotFound):
		err = s.options.Export.ClearSession()
	case err == nil:
		err = s.options.Export.Write(env)
	}
	s.exportIsStale.Store(err != nil)
	return err
}
