package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session"
)

// StoredSandbox describes what a session would be resumed from.
func (s *Supervisor) StoredSandbox(ctx context.Context, name string) (api.StoredSandbox, error) {
	sess, err := s.findResumable(ctx, name)
	if err != nil {
		return api.StoredSandbox{}, err
	}
	unlock := s.lockAfterTearDown(ctx, sess)
	defer unlock()
	meta, err := s.tearDownIfNeeded(ctx, sess.ID)
	if err != nil {
		return api.StoredSandbox{}, err
	}
	info, err := os.Stat(s.store.path(sess.ID, conversationFile))
	hasConversation := err == nil && info.Size() > 0
	return api.StoredSandbox{Plan: meta.Plan, Stored: meta.Stored, Conversation: hasConversation, Remainder: meta.remainderOfAllRuns()}, nil
}

// Changes opens a session's changes, which package archive can read. If the sandbox is running, it
// stores them first. If they cannot be brought up to date, it returns the last stored changes, and
// stale says why.
func (s *Supervisor) Changes(ctx context.Context, name string) (file *os.File, stale, err error) {
	sess, err := s.findResumable(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	unlock := s.lockAfterTearDown(ctx, sess)
	defer unlock()
	switch r := s.currentRun(sess.ID); {
	case r == nil:
		_, stale = s.tearDownIfNeeded(ctx, sess.ID)
	case r.link.Load() != nil: // Before the start, the volumes do not have the changes yet.
		stale = s.storeWork(r.ctx, r.resources, r.plan)
	}
	file, err = os.Open(s.store.path(sess.ID, changesFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = session.Errorf(session.ErrConflict, "no changes of %q have been stored: %v", sess.Name, cmp.Or(stale, errors.New("it is still starting")))
	}
	return file, stale, err
}

// Conversation opens a session's conversation as it was last stored.
func (s *Supervisor) Conversation(ctx context.Context, name string) (*os.File, error) {
	sess, err := s.findResumable(ctx, name)
	if err != nil {
		return nil, err
	}
	return os.Open(s.store.path(sess.ID, conversationFile))
}

// Discard ends a session if it is open, and deletes its sandbox, changes and conversation.
//
// If confirm is not nil, it is called with the final changes once nothing can add to them, and an
// error from it cancels the deletion. Its argument stale says why the changes may be incomplete.
// If none are stored, changes is nil.
func (s *Supervisor) Discard(ctx context.Context, name string, confirm func(changes io.Reader, stale error) error) error {
	sess, err := s.findSession(ctx, name)
	if err != nil {
		return err
	}
	if r := s.currentRun(sess.ID); r != nil {
		r.end(api.EndingUser)
		<-r.done
	} else if _, err := s.findResumable(ctx, sess.ID); err != nil {
		return err
	}

	ctx = context.WithoutCancel(ctx)
	unlock := s.lockSession(sess.ID)
	defer unlock()
	if s.currentRun(sess.ID) != nil {
		return session.Errorf(session.ErrConflict, "the session %q has been resumed meanwhile", sess.Name)
	}
	if confirm != nil {
		if err := s.confirmDiscard(ctx, sess.ID, confirm); err != nil {
			return err
		}
	}

	// Without metadata, or with the wrong engine, the volumes are left to the reaper.
	err = s.discardVolumes(ctx, sess.ID)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errOtherEngine) {
		return err
	}
	if err := s.store.remove(sess.ID); err != nil {
		return err
	}
	return s.sessions.SetKept(ctx, sess.ID, false)
}

// confirmDiscard calls confirm with the final changes of a session that has ended. The caller
// must hold the session's lock.
func (s *Supervisor) confirmDiscard(ctx context.Context, id string, confirm func(changes io.Reader, stale error) error) error {
	_, stale := s.tearDownIfNeeded(ctx, id)
	file, err := os.Open(s.store.path(id, changesFile))
	if err != nil {
		return confirm(nil, err)
	}
	defer file.Close()
	return confirm(file, stale)
}

// discardVolumes removes all that the engine still has of a session, including work that could
// not be stored. The caller must hold the session's lock.
func (s *Supervisor) discardVolumes(ctx context.Context, id string) error {
	err := s.store.updateMetadata(id, func(m *metadata) {
		m.NeedsStoring = false
		m.NeedsTearDown = m.NeedsTearDown || len(m.Retained) > 0
		m.Retained = nil
	})
	if err != nil {
		return err
	}
	_, err = s.tearDownIfNeeded(ctx, id)
	return err
}
