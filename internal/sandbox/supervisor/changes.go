package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	// maxKept is for a session's changes, and for its conversation. Changes that keep to
	// repo.MaxRoom take more than that, as patches and as git's objects.
	maxKept       = 4 * repo.MaxRoom
	storePatience = 10 * time.Minute
)

var errTooLarge = fmt.Errorf("they are larger than %d GiB", maxKept>>30)

// store needs the session's lock. What comes from the helpers is the sandbox's to choose,
// so it is only bounded, checked for its form, and kept.
func (k *Supervisor) store(ctx context.Context, parts sandbox.Resources, plan sandbox.Plan) error {
	ctx, cancel := context.WithTimeoutCause(ctx, storePatience, fmt.Errorf("that took over %s", storePatience))
	defer cancel()
	fetch := func(job sandbox.Job, file *os.File, args ...string) error {
		bounded := &boundedWriter{file: file, left: maxKept}
		err := plan.Engine.Stream(ctx, nil, bounded, append(parts.Helper(job, plan), args...)...)
		if err != nil { // the helper outlives a call that was given up
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sandbox.CallTimeout)
			defer cancel()
			_ = plan.Engine.Run(ctx, "rm", "--force", "--volumes", parts.Name(sandbox.Role(job)))
		}
		return cmp.Or(bounded.failure, err)
	}
	var rest repo.Rest
	errChanges := k.shelf.put(parts.Session, changesFile, func(file *os.File) (err error) {
		if err := fetch(sandbox.Collect, file, fmt.Sprint(k.roomFor(ctx, parts.Session, plan))); err != nil {
			return err
		}
		rest, err = checkChanges(io.NewSectionReader(file, 0, maxKept))
		return err
	})
	if errChanges == nil {
		errChanges = k.shelf.update(parts.Session, func(l *ledger) { l.Stored, l.Rest = time.Now(), rest })
	}
	if err := k.shelf.put(parts.Session, conversationFile, func(file *os.File) error { return fetch(sandbox.PackConversation, file) }); err != nil {
		return cmp.Or(errChanges, fmt.Errorf("its conversation: %w", err))
	}
	return errChanges
}

func checkChanges(r io.Reader) (rest repo.Rest, _ error) {
	for changes, err := range repo.Read(r) {
		if err != nil {
			return repo.Rest{}, err
		}
		rest.Add(changes.Rest)
	}
	return rest, nil
}

type boundedWriter struct {
	file    *os.File
	left    int64
	failure error
}

func (w *boundedWriter) Write(p []byte) (n int, _ error) {
	if w.left -= int64(len(p)); w.left < 0 {
		w.failure = errTooLarge
	} else {
		n, w.failure = w.file.Write(p)
	}
	return n, w.failure
}

func (k *Supervisor) findKept(ctx context.Context, name string) (api.Session, error) {
	_, found, err := k.find(ctx, name, "")
	if err == nil && found.Kind == api.KindReview {
		err = session.Errorf(session.ErrNotFound, "the session %q is a review, of which nothing is kept", found.Name)
	} else if err == nil && !found.Kept {
		err = session.Errorf(session.ErrNotFound, "nothing is kept of the session %q: its sandbox has not started, or it was discarded", found.Name)
	}
	return found, err
}

// Kept describes what a session would be resumed from.
func (k *Supervisor) Kept(ctx context.Context, name string) (api.KeptSandbox, error) {
	found, err := k.findKept(ctx, name)
	if err != nil {
		return api.KeptSandbox{}, err
	}
	defer k.settle(ctx, found)()
	l, err := k.tidyIfStanding(ctx, found.ID)
	if err != nil {
		return api.KeptSandbox{}, err
	}
	info, err := os.Stat(k.shelf.path(found.ID, conversationFile))
	return api.KeptSandbox{Plan: l.Plan, Stored: l.Stored, Conversation: err == nil && info.Size() > 0, Rest: l.rest()}, nil
}

// Changes returns a session's, as package repo reads them. Those of a sandbox that is
// running are stored first. If that fails, it returns the last stored ones and says why.
func (k *Supervisor) Changes(ctx context.Context, name string) (_ *os.File, stale, _ error) {
	found, err := k.findKept(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	defer k.settle(ctx, found)()
	if s := k.stayOf(found.ID); s == nil {
		_, stale = k.tidyIfStanding(ctx, found.ID)
	} else if s.link.Load() != nil {
		stale = k.store(s.ctx, s.parts, s.plan)
	}
	file, err := os.Open(k.shelf.path(found.ID, changesFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = session.Errorf(session.ErrConflict, "no changes of %q have been stored: %v", found.Name, cmp.Or(stale, errors.New("it is still starting")))
	}
	return file, stale, err
}

// Conversation returns a session's as it was last stored.
func (k *Supervisor) Conversation(ctx context.Context, name string) (*os.File, error) {
	found, err := k.findKept(ctx, name)
	if err != nil {
		return nil, err
	}
	return os.Open(k.shelf.path(found.ID, conversationFile))
}

// Discard ends a session if it is open, and deletes its sandbox, changes and conversation.
// Unless agree is nil, it is given the last changes once nothing can add to them, and its error
// keeps them. Stale says why they may not be all; if none are stored, changes is nil.
func (k *Supervisor) Discard(ctx context.Context, name string, agree func(changes io.Reader, stale error) error) error {
	_, found, err := k.find(ctx, name, "")
	if err != nil {
		return err
	}
	if s := k.stayOf(found.ID); s != nil {
		s.end(api.EndingUser)
		<-s.done
	} else if _, err := k.findKept(ctx, found.ID); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	defer k.lock(found.ID)()
	if k.stayOf(found.ID) != nil {
		return session.Errorf(session.ErrConflict, "the session %q has been resumed meanwhile", found.Name)
	}
	if agree != nil {
		if err := k.showLast(ctx, found.ID, agree); err != nil {
			return err
		}
	}
	err = k.shelf.update(found.ID, func(l *ledger) { l.Planted, l.Standing, l.Held = false, l.Standing || len(l.Held) > 0, nil })
	if err == nil {
		_, err = k.tidyIfStanding(ctx, found.ID)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, sandbox.ErrOtherEngine) { // the reaper may yet meet its parts
		return err
	}
	if err := os.RemoveAll(k.shelf.path(found.ID, "")); err != nil {
		return err
	}
	return k.Sessions.SetKept(ctx, found.ID, false)
}

// showLast needs the lock of a session that has ended.
func (k *Supervisor) showLast(ctx context.Context, id string, see func(changes io.Reader, stale error) error) error {
	_, stale := k.tidyIfStanding(ctx, id)
	file, err := os.Open(k.shelf.path(id, changesFile))
	if err != nil {
		return see(nil, err)
	}
	defer file.Close()
	return see(file, stale)
}
