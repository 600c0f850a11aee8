package launch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// createVolumes creates all volumes but those that the services ask for.
func (l *Launcher) createVolumes(ctx context.Context) error {
	volumes := slices.Clone(sandbox.VolumeRoles)
	if len(l.Recipe.Services.Services) > 0 {
		volumes = append(volumes, switchVolume)
	}
	var group errgroup.Group
	for _, volume := range volumes {
		group.Go(func() error { return l.engine().CreateVolume(ctx, l.Run.Resources, volume) })
	}
	return group.Wait()
}

// initVolumes puts Sandstile's program into the tools volume, and has it run [InitVolumes].
// Engines differ on who owns a new volume, so this container runs as root to settle that. It is
// gone before any repository is copied in.
func (l *Launcher) initVolumes(ctx context.Context) error {
	const role = sandbox.Role(sandbox.JobInitVolumes)
	e, r := l.engine(), l.Run.Resources
	args := append(e.ConfinementFlags(r, l.Plan.ForHelper(), role),
		"--interactive", "--network=none", "--workdir=/", "--no-healthcheck",
		"--user=0:0", "--cap-add=CHOWN", "--cap-add=DAC_OVERRIDE", "--cap-add=FOWNER", engine.EntrypointFlag)
	for _, volume := range sandbox.VolumeRoles {
		args = append(args, e.MountFlag(r, volume, engine.ReadWrite))
	}
	args = append(args, engine.JobArgs(l.Plan, sandbox.JobInitVolumes)...)
	if err := e.CreateAndAudit(ctx, l.name(role), args, l.Warn); err != nil {
		return err
	}
	paths, _ := json.Marshal(l.Recipe.Conversation) // These types always marshal.
	addTools := func(a *archive) {
		l.Program.addTo(a)
		a.addFile(conversationPathsFile, 0o644, string(paths))
	}
	if err := l.copyInto(ctx, role, path.Dir(sandbox.ProgramPath), addTools); err != nil {
		return err
	}
	notes, _ := json.Marshal(l.Notes) // These types always marshal.
	if err := e.StartAndWait(ctx, l.name(role), bytes.NewReader(notes)); err != nil {
		return fmt.Errorf("starting in the image %s: %w", l.Plan.Settings.Image, l.Program.explainFailure(err))
	}
	return e.RemoveExited(ctx, l.name(role))
}

// conversationPathsFile is beside the program, in the volume that the agent cannot change.
const conversationPathsFile = "conversation.json"

// ConversationPaths returns the paths that a sandbox stores for a resume. It runs in a helper container.
func ConversationPaths() (paths conversation.Paths, _ error) {
	content, err := os.ReadFile(path.Join(path.Dir(sandbox.ProgramPath), conversationPathsFile))
	if err == nil {
		err = json.Unmarshal(content, &paths)
	}
	return paths, err
}

// restoreConversation unpacks a resumed session's conversation into the agent's home.
func (l *Launcher) restoreConversation(ctx context.Context) error {
	if !l.Resumed {
		return nil
	}
	stored, err := l.Serve.Conversation(ctx, l.Run.Session.ID)
	if err != nil {
		return err
	}
	defer stored.Close()
	if err := l.engine().WriteVolumes(ctx, l.Run.Resources, l.Plan, sandbox.JobUnpackConversation, stored); err != nil {
		return fmt.Errorf("restoring the conversation: %w", err)
	}
	return nil
}

// copyRepositories copies the repositories into the volumes, with a resumed session's changes.
func (l *Launcher) copyRepositories(ctx context.Context) error {
	var storedChanges io.Reader
	if l.Resumed {
		changes, _, err := l.Serve.Changes(ctx, l.Run.Session.ID)
		if err != nil {
			return err
		}
		defer changes.Close()
		storedChanges = changes
	}
	send := func(w io.Writer) error { return repo.Send(ctx, w, l.Plan.Repositories, storedChanges) }
	if err := l.engine().WriteVolumesFunc(ctx, l.Run.Resources, l.Plan, sandbox.JobCopyRepositories, send); err != nil {
		return fmt.Errorf("copying into the image %s: %w", l.Plan.Settings.Image, err)
	}
	return nil
}

// placeholderFile keeps a volume from being empty. At each mount, an engine gives an empty
// volume the owner of the image's folder again.
const placeholderFile = ".sandstile-volume"

// InitVolumes gives the new volumes to the agent's user, and writes the notes into its home. It
// runs as root in a helper container, and reads the notes as JSON from stdin.
func InitVolumes(stdin io.Reader) error {
	var homeFiles map[string]notes.File
	if err := json.NewDecoder(stdin).Decode(&homeFiles); err != nil {
		return fmt.Errorf("reading the notes: %w", err)
	}
	return cmp.Or(
		initVolume(sandbox.RoleRepos, 0o755, nil),
		initVolume(sandbox.RoleStart, 0o755, nil),
		initVolume(sandbox.RoleHome, 0o755, homeFiles),
		initVolume(sandbox.RoleTemp, os.ModeSticky|0o777, nil),
	)
}

func initVolume(role sandbox.Role, mode os.FileMode, files map[string]notes.File) error {
	folder := sandbox.MountPoints[role]
	volume, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer volume.Close()
	for name, file := range files {
		if err := writeAgentFile(volume, name, file); err != nil {
			return err
		}
	}
	if err := writeAgentFile(volume, placeholderFile, notes.File{}); err != nil {
		return err
	}
	if err := os.Chown(folder, sandbox.UserID, sandbox.UserID); err != nil {
		return err
	}
	return os.Chmod(folder, mode)
}

// writeAgentFile writes a file, and gives it and its parent folders to the agent's user.
func writeAgentFile(volume *os.Root, name string, file notes.File) error {
	mode := os.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	if err := volume.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := volume.WriteFile(name, file.Content, mode); err != nil {
		return err
	}
	for ; name != "."; name = path.Dir(name) {
		if err := volume.Lchown(name, sandbox.UserID, sandbox.UserID); err != nil {
			return err
		}
	}
	return nil
}
