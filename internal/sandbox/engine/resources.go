package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// A resourceKind is the engine's subcommand for containers or for volumes.
type resourceKind string

const (
	containerKind resourceKind = "container"
	volumeKind    resourceKind = "volume"
)

// CreateVolume creates one of the sandbox's volumes.
func (c CLI) CreateVolume(ctx context.Context, r sandbox.Resources, volume sandbox.Role) error {
	return c.run(ctx, slices.Concat([]string{"volume", "create"}, labelFlags(r), []string{r.Name(volume)})...)
}

// ListSessions returns the ids of the installation's sessions that have a container or a volume.
// If one of the two listings fails, it returns the other's sessions with the error.
func (c CLI) ListSessions(ctx context.Context, installation string) ([]string, error) {
	sessions, errContainers := c.listLabelled(ctx, containerKind, installation)
	withVolumes, errVolumes := c.listLabelled(ctx, volumeKind, installation)
	maps.Copy(sessions, withVolumes)
	return slices.Sorted(maps.Keys(sessions)), errors.Join(errContainers, errVolumes)
}

// ListVolumes returns the names of all of a session's volumes, of every generation.
func (c CLI) ListVolumes(ctx context.Context, r sandbox.Resources) ([]string, error) {
	return c.listSession(ctx, volumeKind, r)
}

// MissingVolumes returns the names among [sandbox.Resources.VolumeNames] for which the engine has
// no volume with the installation's label.
func (c CLI) MissingVolumes(ctx context.Context, r sandbox.Resources) ([]string, error) {
	present, err := c.listLabelled(ctx, volumeKind, r.Installation)
	return without(r.VolumeNames(), present[r.Session]), err
}

// RemoveContainers removes all of a session's containers, whether they are running or not.
func (c CLI) RemoveContainers(ctx context.Context, r sandbox.Resources) error {
	return c.remove(ctx, containerKind, r, nil)
}

// RemoveVolumes removes all of a session's volumes, except for those named in keep.
func (c CLI) RemoveVolumes(ctx context.Context, r sandbox.Resources, keep []string) error {
	return c.remove(ctx, volumeKind, r, keep)
}

// remove lists again after each failed attempt, because the engine may be removing a helper
// container by itself at the same moment.
func (c CLI) remove(ctx context.Context, kind resourceKind, r sandbox.Resources, keep []string) error {
	const attempts, backoff = 5, 200 * time.Millisecond
	args := []string{string(kind), "rm"}
	if kind == containerKind {
		args = append(args, "--force", "--volumes") // This removes only anonymous volumes.
	}
	var errRemove error
	for attempt := 0; ; attempt++ {
		names, err := c.listSession(ctx, kind, r)
		names = without(names, keep)
		if err != nil || len(names) == 0 {
			return err
		}
		if attempt == attempts {
			return errRemove
		}
		time.Sleep(time.Duration(attempt) * backoff)
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		errRemove = c.run(callCtx, slices.Concat(args, names)...)
		cancel()
		if errRemove == nil {
			return nil
		}
	}
}

// listSession returns the names of a session's containers or volumes. They include the volumes
// that Podman has created again without labels: see [CLI.MountAtFlag].
func (c CLI) listSession(ctx context.Context, kind resourceKind, r sandbox.Resources) ([]string, error) {
	labelled, err := c.listLabelled(ctx, kind, r.Installation)
	if err != nil || c.name != sandbox.Podman || kind != volumeKind {
		return labelled[r.Session], err
	}
	unlabelled, err := c.list(ctx, kind, "--format", "{{if not .Labels}}{{.Name}}{{end}}")
	return slices.Concat(labelled[r.Session], unlabelled[r.Session]), err
}

// listLabelled returns the names of an installation's containers or volumes, by session id.
func (c CLI) listLabelled(ctx context.Context, kind resourceKind, installation string) (map[string][]string, error) {
	filter := "label=" + installationLabel + "=" + installation
	if kind == containerKind {
		return c.list(ctx, kind, "--format", "{{.Names}}", "--all", "--filter", filter)
	}
	return c.list(ctx, kind, "--format", "{{.Name}}", "--filter", filter)
}

// list returns the names that ls prints, by session id. It leaves out a name that is not
// Sandstile's, since the label alone proves nothing: an image that was committed from a sandbox
// passes the label on to anybody's containers.
func (c CLI) list(ctx context.Context, kind resourceKind, flags ...string) (map[string][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var out string
	var err error
	for range 3 { // Podman fails if anything is removed while it lists.
		out, err = c.output(ctx, append([]string{string(kind), "ls"}, flags...)...)
		if err == nil {
			break
		}
	}
	bySession := map[string][]string{}
	for name := range strings.FieldsSeq(out) {
		if id, ok := sandbox.SessionOf(name); ok {
			bySession[id] = append(bySession[id], name)
		}
	}
	return bySession, err
}

// without deletes the excluded names from names, in place.
func without(names, excluded []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(excluded, name) })
}
