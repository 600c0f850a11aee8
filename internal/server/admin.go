package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/evict"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/changes/patch"
)

// These limits apply to the admin listener and to the metrics listener.
const (
	readHeaderTimeout = 10 * time.Second
	idleTimeout       = 2 * time.Minute
	maxHeaderBytes    = 64 << 10
	shutdownTimeout   = time.Second

	// maxIdleConns is how many of a listener's connections may be without a call in progress.
	maxIdleConns = 256
	// evictionGrace is how long an idle connection stays open at least, however many others arrive.
	evictionGrace = 100 * time.Millisecond
)

// serveAdmin serves the admin API, and the metrics on their own listener if there is one.
func (s *Server) serveAdmin(context.Context) error {
	if address, err := netip.ParseAddrPort(s.Admin); err == nil && !address.Addr().IsLoopback() && len(s.options.Config.SandboxNetwork) == 0 {
		s.logger.Warn("the admin API has no TLS: keep its network private, and sandboxes off it", zap.String("admin", s.Admin))
	}
	metrics := s.metricsHandler()
	s.serveHTTP(s.listeners.admin, apiserver.New(apiserver.Options{
		Tokens:        s.tokens,
		Hosts:         s.options.Config.AdminHosts,
		Sessions:      s.sessions,
		Sandboxes:     s.sandboxes,
		Proposals:     &s.proposals,
		Scratch:       s.options.State.Scratch(),
		AutomaticPush: func() patch.Automatic { return *s.automaticPush.Load() },
		Records:       s.records,
		Store:         s.store,
		Filter:        s.filter,
		Feed:          s.feed,
		Reload:        s.Reload,
		Stop:          s.stopOnRequest,
		Export:        s.updateExport,
		Metrics:       metrics,
		CA:            s.initialTrust.CA,
		Ready:         s.checkReady,
		Version:       s.options.Version,
	}))
	if s.listeners.metrics != nil {
		s.serveHTTP(s.listeners.metrics, apiserver.NewMetricsHandler(metrics))
	}
	return nil
}

// adminURL returns the URL at which programs on this machine reach the admin API.
func (s *Server) adminURL() string { return "http://" + localAddress(s.Admin) }

// checkReady answers the readiness probe. The probe needs no token, so the error does not include the
// cause. The log has that.
func (s *Server) checkReady() error {
	switch {
	case s.stopping.Load():
		return errors.New("serve is stopping")
	case s.records.Err() != nil:
		return errors.New("records cannot be written")
	case s.exportIsStale.Load():
		return errors.New("the export cannot be written")
	}
	return nil
}

func (s *Server) stopOnRequest() {
	s.logger.Info("the admin API was asked to stop serve")
	s.requestStop(nil)
}

func (s *Server) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           s.dropLinkLocal(listener, handler),
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          zap.NewStdLog(s.logger),
	}
	limitIdleConns(server)
	s.onShutdown(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
	s.goServe(func() error { return server.Serve(listener) })
}

// dropLinkLocal drops every request from an IPv4 link-local peer except the health probes, which some
// Kubernetes nodes send from such an address. The listener has already dropped IPv6 link-local peers.
func (s *Server) dropLinkLocal(listener net.Listener, next http.Handler) http.Handler {
	logDropped := s.droppedPeerLogger("dropped a request from a link-local address", listener)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr) // The listener admits no peer without an address.
		if peer.Addr().IsLinkLocalUnicast() && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			logDropped(peer.Addr())
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
}

// limitIdleConns bounds the number of server's connections that have no call in progress. It closes the
// oldest one to make room, because refusing the newest would let a flood lock the user out.
func limitIdleConns(server *http.Server) {
	type group struct{} // All connections are in one group.
	type entryKey struct{}
	idle := &evict.Evictor[group]{Limit: maxIdleConns}
	var entries sync.Map // from net.Conn to *evict.Entry[group]

	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		entry := &evict.Entry[group]{Evict: func() { _ = conn.Close() }}
		entries.Store(conn, entry)
		idle.Put(entry, group{}, 1)
		idle.Wait(evictionGrace) // This blocks the accept loop, so later connections stay in the kernel's queue.
		return context.WithValue(ctx, entryKey{}, entry)
	}
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		entry := r.Context().Value(entryKey{}).(*evict.Entry[group])
		idle.Remove(entry)
		defer idle.Put(entry, group{}, 1)
		handler.ServeHTTP(w, r)
	})
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			entry, _ := entries.LoadAndDelete(conn)
			idle.Remove(entry.(*evict.Entry[group]))
		}
	}
}
