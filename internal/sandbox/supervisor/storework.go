package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/volume"
	"github.com/sandstile/sandstile/internal/sandbox"
)

const (
	// maxFileSize limits the file with a session's changes, and the one with its conversation.
	// Changes of volume.DefaultMaxBytes bytes take more than that as patches and git objects.
	maxFileSize  = 4 * volume.DefaultMaxBytes
	storeTimeout = 10 * time.Minute
)

var errTooLarge = fmt.Errorf("they are larger than %d GiB", maxFileSize>>30)

// storeWork copies a sandbox's changes and conversation from its volumes into the change store. If
// one of the two fails, its earlier file stays and the other is still stored. The caller must hold
// the session's lock.
//
// The sandbox controls what the helpers print. That output is therefore only limited in size,
// checked for its format and written to a file.
func (s *Supervisor) storeWork(ctx context.Context, resources sandbox.Resources, plan sandbox.Plan) error {
	ctx, cancel := context.WithTimeoutCause(ctx, storeTimeout, fmt.Errorf("that took over %s", storeTimeout))
	defer cancel()
	errChanges := s.storeChanges(ctx, resources, plan)
	errConversation := s.store.writeFile(resources.Session, conversationFile, func(file *os.File) error {
		return s.runHelper(ctx, resources, plan, sandbox.JobPackConversation, file)
	})
	if errChanges == nil && errConversation != nil {
		return fmt.Errorf("its conversation: %w", errConversation)
	}
	return errChanges
}

func (s *Supervisor) storeChanges(ctx context.Context, resources sandbox.Resources, plan sandbox.Plan) error {
	var remainder archive.Remainder
	err := s.store.writeFile(resources.Session, changesFile, func(file *os.File) error {
		limit := s.changesLimit(ctx, resources.Session, plan)
		if err := s.runHelper(ctx, resources, plan, sandbox.JobCollectChanges, file, fmt.Sprint(limit)); err != nil {
			return err
		}
		// Reading the changes back checks their format before they replace the earlier ones.
		for changes, err := range archive.Read(io.NewSectionReader(file, 0, maxFileSize)) {
			if err != nil {
				return err
			}
			remainder.Add(changes.Remainder)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.store.updateMetadata(resources.Session, func(m *metadata) {
		m.Stored = time.Now()
		m.Remainder = remainder
	})
}

// changesLimit returns how many bytes of new and changed files are stored. The limit is lower for
// a sandbox that exceeded its disk limit, or else a resume would bring back what ended it. Commits
// have a limit of their own that is never lowered, because git cannot use a part of a commit.
func (s *Supervisor) changesLimit(ctx context.Context, id string, plan sandbox.Plan) int64 {
	sess, err := s.sessions.Find(ctx, id)
	if err == nil && sess.Ending == api.EndingDisk && plan.Settings.Disk > 0 {
		return min(volume.DefaultMaxBytes, plan.Settings.Disk/4)
	}
	return volume.DefaultMaxBytes
}

// runHelper runs a job on the sandbox's volumes, and writes at most maxFileSize bytes of its output to file.
func (s *Supervisor) runHelper(ctx context.Context, resources sandbox.Resources, plan sandbox.Plan, job sandbox.Job, file *os.File, jobArgs ...string) error {
	stdout := &limitedWriter{writer: file, remaining: maxFileSize}
	err := s.engine(plan.Engine).ReadVolumes(ctx, resources, plan, job, stdout, jobArgs...)
	return cmp.Or(stdout.err, err) // A failed write is the cause of the helper's own failure.
}

// A limitedWriter fails with errTooLarge once it has been given too many bytes. It remembers the
// error of its last write.
type limitedWriter struct {
	writer    io.Writer
	remaining int64
	err       error
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	w.remaining -= int64(len(p))
	if w.remaining < 0 {
		w.err = errTooLarge
		return 0, w.err
	}
	n, err := w.writer.Write(p)
	w.err = err
	return n, err
}
