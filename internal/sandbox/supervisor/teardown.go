package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/session"
)

// A conflictError makes an error match [session.ErrConflict] too, so that the admin API shows its
// text. Unlike [session.Errorf], it keeps the errors that it wraps.
type conflictError struct{ error }

func (c conflictError) Unwrap() []error { return []error{c.error, session.ErrConflict} }

var errVolumeGone = conflictError{errors.New("the sandbox's volume was removed by someone else, so its changes are those that were last stored")}

// tearDown removes the sandbox of a session that has ended. It removes the containers, so that
// nothing writes any more, then stores the work, and only then removes the volumes. It is safe to
// call again after a failure or a crash at any step. The caller must hold the session's lock.
//
// If the result is errVolumeGone, the tear-down is complete but the latest changes are lost.
func (s *Supervisor) tearDown(ctx context.Context, id string) error {
	installation, errInstallation := s.store.installation()
	meta, err := s.store.readMetadata(id)
	if errors.Is(err, fs.ErrNotExist) {
		return s.tearDownOrphan(ctx, sandbox.Resources{Installation: installation, Session: id})
	}
	if err := errors.Join(errInstallation, err); err != nil {
		return err
	}
	engine, resources := s.engine(meta.Plan.Engine), meta.resources(installation, id)

	err = s.checkEngine(ctx, meta.Plan)
	if err == nil {
		err = engine.RemoveContainers(ctx, resources)
	}
	if err != nil {
		return conflictError{fmt.Errorf("the sandbox cannot be removed yet, so its changes stay in it: %w", err)}
	}

	var errLost error
	if meta.NeedsStoring {
		err := s.storeFinalWork(ctx, resources, meta.Plan)
		if errors.Is(err, errVolumeGone) {
			errLost = err
		} else if err != nil {
			// Only the volumes that hold no work, such as the services', can go. If this fails too,
			// the reaper tries again.
			_ = engine.RemoveVolumes(ctx, resources, slices.Concat(resources.VolumeNames(), meta.retainedVolumes()))
			return conflictError{fmt.Errorf("the changes cannot be stored (%w), so they stay in the volume %s; that is tried again every few minutes, until `sandstile discard %s`",
				err, resources.Name(sandbox.RoleRepos), id)}
		}
	}

	latest, err := s.store.readMetadata(id) // Storing may have added volumes to retain.
	if err != nil {
		return err
	}
	if err := s.removeResources(ctx, engine, id, latest.retainedVolumes()); err != nil {
		return conflictError{fmt.Errorf("no change is lost, but a part of the sandbox cannot be removed yet: %w", err)}
	}

	sess, err := s.sessions.Find(ctx, id)
	if err == nil && !sess.Kept && !meta.NeedsStoring && meta.Stored.IsZero() {
		return s.store.remove(id) // The sandbox never started or was a review, so it has nothing to resume.
	}
	if err := s.store.updateMetadata(id, func(m *metadata) { m.NeedsTearDown = false }); err != nil {
		return err
	}
	return errLost
}

// tearDownIfNeeded completes a tear-down that has failed or was interrupted, and returns the
// session's metadata. It calls no engine if there is nothing to do, and leaves a running sandbox
// alone. The caller must hold the session's lock.
func (s *Supervisor) tearDownIfNeeded(ctx context.Context, id string) (metadata, error) {
	meta, err := s.store.readMetadata(id)
	if err != nil || !meta.NeedsTearDown || s.currentRun(id) != nil {
		return meta, err
	}
	if err := s.tearDown(context.WithoutCancel(ctx), id); err != nil {
		return meta, err
	}
	return s.store.readMetadata(id)
}

// storeFinalWork stores the work of a sandbox that has stopped, and records that its volumes can
// be removed. If a volume has gone, it leaves the last stored work as it is, because the engine
// would give the helper an empty volume in its place.
func (s *Supervisor) storeFinalWork(ctx context.Context, resources sandbox.Resources, plan sandbox.Plan) error {
	missing, err := s.engine(plan.Engine).MissingVolumes(ctx, resources)
	if err != nil {
		return err
	}
	if slices.Contains(missing, resources.Name(sandbox.RoleRepos)) {
		if err := s.store.updateMetadata(resources.Session, func(m *metadata) { m.NeedsStoring = false }); err != nil {
			return err
		}
		return errVolumeGone
	}
	for _, name := range missing {
		if name != resources.Name(sandbox.RoleTemp) { // The rest of the work can be stored without /tmp.
			return fmt.Errorf("the volume %s has gone", name)
		}
	}
	if err := s.storeWork(ctx, resources, plan); err != nil {
		return err
	}
	return s.store.updateMetadata(resources.Session, func(m *metadata) {
		m.NeedsStoring = false
		m.retainLeftOut(resources)
	})
}

// removeResources removes a session's containers, and its volumes except for those in keep. The
// other volumes must hold no work that is not stored.
func (s *Supervisor) removeResources(ctx context.Context, engine Engine, id string, keep []string) error {
	installation, err := s.store.installation()
	if err != nil {
		return err
	}
	resources := sandbox.Resources{Installation: installation, Session: id}
	errContainers := engine.RemoveContainers(ctx, resources)
	errVolumes := engine.RemoveVolumes(ctx, resources, keep)
	return cmp.Or(errContainers, errVolumes)
}

// tearDownOrphan removes the resources of a session that has no metadata, from every engine that
// is running. Usually the command has created them after its run ended. But the state folder may
// also have lost the metadata, so the repositories stay unless the session is known to have no work.
func (s *Supervisor) tearDownOrphan(ctx context.Context, resources sandbox.Resources) error {
	sess, err := s.sessions.Find(ctx, resources.Session)
	mayHaveWork := err != nil || sess.Kept
	if mayHaveWork {
		s.logger.Warn("a sandbox's volume stays, since the state folder has lost what is needed to store it", zap.String("volume", resources.Name(sandbox.RoleRepos)))
	}
	var errs []error
	for _, name := range sandbox.EngineNames {
		engine := s.engine(name)
		if _, err := engine.ID(ctx); err != nil {
			continue
		}
		volumes, err := engine.ListVolumes(ctx, resources)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		keep := slices.DeleteFunc(volumes, func(volume string) bool { return !mayHaveWork || !resources.IsReposVolume(volume) })
		errs = append(errs, engine.RemoveContainers(ctx, resources), engine.RemoveVolumes(ctx, resources, keep))
	}
	return errors.Join(errs...)
}

const reapInterval = 3 * time.Minute

// reapPeriodically calls reap at once and then at intervals, until ctx ends.
func (s *Supervisor) reapPeriodically(ctx context.Context) {
	for {
		if err := s.reap(ctx); err != nil && ctx.Err() == nil {
			s.logger.Warn("a sandbox that has ended is still there", zap.Error(err))
		}
		if !sleep(ctx, reapInterval) {
			return
		}
	}
}

// reap tears down the sandboxes that have no run: those that a crashed serve has left, and those
// whose tear-down has failed. It calls no engine until this state folder has had a sandbox.
func (s *Supervisor) reap(ctx context.Context) error {
	installation, err := s.store.installation()
	if err != nil || installation == "" {
		return err
	}
	sessions := map[string]bool{}
	for _, name := range sandbox.EngineNames {
		// An engine that is not installed or not running has nothing to reap.
		ids, _ := s.engine(name).ListSessions(ctx, installation)
		for _, id := range ids {
			sessions[id] = true
		}
	}
	var errs []error
	for id := range sessions {
		unlock := s.lockSession(id)
		if s.currentRun(id) == nil && ctx.Err() == nil {
			if err := s.tearDown(ctx, id); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", id, err))
			}
		}
		unlock()
	}
	return errors.Join(errs...)
}
