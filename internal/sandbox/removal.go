package sandbox

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// CallTimeout is for a call that only lists or removes.
const CallTimeout = 2 * time.Minute

// A Kind is the engine's word for a kind of part.
type Kind string

const (
	ContainerKind Kind = "container"
	VolumeKind    Kind = "volume"
)

// ownName is asked for besides the label, which an image passes on to a stranger's
// container if it was made from one of ours.
var ownName = regexp.MustCompile(`^sandstile-([a-z2-7]{12})-.`)

// List returns the names of an installation's parts of a kind, by their session's id.
func List(ctx context.Context, e engine.Engine, k Kind, installation string) (map[string][]string, error) {
	format := []string{"--format", "{{.Name}}"}
	if k == ContainerKind {
		format = []string{"--format", "{{.Names}}", "--all"}
	}
	return listWith(ctx, e, k, append(format, "--filter", "label="+installationLabel+"="+installation)...)
}

func listWith(ctx context.Context, e engine.Engine, k Kind, flags ...string) (_ map[string][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	var out string
	for range 3 { // Podman fails if anything is removed while it lists
		if out, err = e.Output(ctx, append([]string{string(k), "ls"}, flags...)...); err == nil {
			break
		}
	}
	names := map[string][]string{}
	for name := range strings.FieldsSeq(out) {
		if match := ownName.FindStringSubmatch(name); match != nil {
			names["s_"+match[1]] = append(names["s_"+match[1]], name)
		}
	}
	return names, err
}

// Standing returns the names of a session's parts of a kind. Among them are the volumes
// that Podman has made anew for a late container, which have no labels: see [Parts.MountAt].
func (p Resources) Standing(ctx context.Context, e engine.Engine, k Kind) ([]string, error) {
	labelled, err := List(ctx, e, k, p.Installation)
	var bare map[string][]string
	if err == nil && e == engine.Podman && k == VolumeKind {
		bare, err = listWith(ctx, e, k, "--format", "{{if not .Labels}}{{.Name}}{{end}}")
	}
	return slices.Concat(labelled[p.Session], bare[p.Session]), err
}

// Remove removes a session's parts of a kind, but for those that are spared.
func Remove(ctx context.Context, e engine.Engine, k Kind, parts Resources, spared ...string) (err error) {
	const tries = 5 // the engine may be removing a helper by itself just now
	for try := range tries + 1 {
		names, errList := parts.Standing(ctx, e, k)
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(spared, name) })
		if errList != nil || len(names) == 0 {
			return errList
		} else if try == tries {
			break
		}
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		call := []string{string(k), "rm"}
		if k == ContainerKind {
			call = append(call, "--force", "--volumes") // those that its image asked for
		}
		ctx, cancel := context.WithTimeout(ctx, CallTimeout)
		err = e.Run(ctx, append(call, names...)...)
		if cancel(); err == nil {
			return nil
		}
	}
	return err
}

func (p Resources) MissingVolumes(ctx context.Context, e engine.Engine) ([]string, error) {
	standing, err := List(ctx, e, VolumeKind, p.Installation)
	return slices.DeleteFunc(p.VolumeNames(), func(name string) bool { return slices.Contains(standing[p.Session], name) }), err
}

func (p Resources) VolumeNames() (names []string) {
	for role := range Volumes {
		names = append(names, p.Name(role))
	}
	return names
}
