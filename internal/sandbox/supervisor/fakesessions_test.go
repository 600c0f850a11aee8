package supervisor_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/server/session"
)

// fakeSessions is a session registry in memory.
type fakeSessions struct {
	rules allowlist.List

	mu       sync.Mutex
	sessions []*fakeSession
}

type fakeSession struct {
	api.Session
	live filter.Session
}

// with calls f with a session locked.
func (s *fakeSessions) with(nameOrID string, f func(*fakeSession)) (api.Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sess := range s.sessions {
		if sess.ID == nameOrID || sess.Name == nameOrID {
			f(sess)
			return sess.Session, nil
		}
	}
	return api.Session{}, session.Errorf(session.ErrNotFound, "there is no session %q", nameOrID)
}

func (s *fakeSessions) OpenSandbox(ctx context.Context, spec api.SessionSpec, kind api.SessionKind) (api.Session, []string, error) {
	s.mu.Lock()
	id := "s_" + strings.Repeat(string(rune('a'+len(s.sessions))), 12)
	s.sessions = append(s.sessions, &fakeSession{Session: api.Session{ID: id, Name: spec.Name, Kind: kind}})
	s.mu.Unlock()
	opened, err := s.Resume(ctx, id, nil)
	return opened, nil, err
}

func (s *fakeSessions) Resume(_ context.Context, id string, _ *duration.Duration) (api.Session, error) {
	return s.with(id, func(sess *fakeSession) {
		sess.State, sess.Ending = api.StateOpen, ""
		sess.live = filter.Session{Name: sess.Name, Rules: s.rules.Open(allowlist.SessionOptions{ID: id})}
	})
}

func (s *fakeSessions) Find(_ context.Context, nameOrID string) (api.Session, error) {
	return s.with(nameOrID, func(*fakeSession) {})
}

func (s *fakeSessions) Live(_ context.Context, nameOrID string) (live filter.Session, err error) {
	_, err = s.with(nameOrID, func(sess *fakeSession) { live = sess.live })
	return live, err
}

func (s *fakeSessions) Finder(id string) func() (filter.Session, bool) {
	return func() (filter.Session, bool) {
		live, err := s.Live(context.Background(), id)
		return live, err == nil
	}
}

func (s *fakeSessions) SetKept(_ context.Context, id string, kept bool) error {
	_, err := s.with(id, func(sess *fakeSession) { sess.Kept = kept })
	return err
}

func (s *fakeSessions) End(_ context.Context, nameOrID string, ending api.Ending) error {
	_, err := s.with(nameOrID, func(sess *fakeSession) {
		if sess.State == api.StateOpen {
			sess.State, sess.Ending = api.StateEnded, ending
			sess.live.Rules.End()
		}
	})
	return err
}

// A fakeFilter answers each connection with the name of its session.
type fakeFilter struct{}

func (fakeFilter) ServeSession(listener net.Listener, _ filter.Protocol, find func() (filter.Session, bool)) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		sess, _ := find()
		_, _ = io.WriteString(conn, sess.Name)
		_ = conn.Close()
	}
}
