package sandbox

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// A kind is the engine's word for a kind of part.
type kind string

const (
	containers kind = "container"
	volumes    kind = "volume"
)

// ownName is asked for besides the label, which an image passes on to a stranger's
// container if it was made from one of ours.
var ownName = regexp.MustCompile(`^sandstile-([a-z2-7]{12})-.`)

// list returns the names of an installation's parts of a kind, by their session's id.
func list(ctx context.Context, e engine.Engine, k kind, installation string) (map[string][]string, error) {
	format := []string{"--format", "{{.Name}}"}
	if k == containers {
		format = []string{"--format", "{{.Names}}", "--all"}
	}
	return listWith(ctx, e, k, append(format, "--filter", "label="+installationLabel+"="+installation)...)
}

func listWith(ctx context.Context, e engine.Engine, k kind, flags ...string) (_ map[string][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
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

// standing returns the names of a session's parts of a kind. Among them are the volumes
// that Podman has made anew for a late container, which have no labels: see [Parts.MountAt].
func (p Parts) standing(ctx context.Context, e engine.Engine, k kind) ([]string, error) {
	labelled, err := list(ctx, e, k, p.Installation)
	var bare map[string][]string
	if err == nil && e == engine.Podman && k == volumes {
		bare, err = listWith(ctx, e, k, "--format", "{{if not .Labels}}{{.Name}}{{end}}")
	}
	return slices.Concat(labelled[p.Session], bare[p.Session]), err
}

// remove removes a session's parts of a kind, but for those that are spared.
func remove(ctx context.Context, e engine.Engine, k kind, parts Parts, spared ...string) (err error) {
	const tries = 5 // the engine may be removing a helper by itself just now
	for try := range tries + 1 {
		names, errList := parts.standing(ctx, e, k)
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(spared, name) })
		if errList != nil || len(names) == 0 {
			return errList
		} else if try == tries {
			break
		}
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		call := []string{string(k), "rm"}
		if k == containers {
			call = append(call, "--force", "--volumes") // those that its image asked for
		}
		ctx, cancel := context.WithTimeout(ctx, callPatience)
		err = e.Run(ctx, append(call, names...)...)
		if cancel(); err == nil {
			return nil
		}
	}
	return err
}

func (p Parts) missingVolumes(ctx context.Context, e engine.Engine) ([]string, error) {
	standing, err := list(ctx, e, volumes, p.Installation)
	return slices.DeleteFunc(p.volumeNames(), func(name string) bool { return slices.Contains(standing[p.Session], name) }), err
}

func (p Parts) volumeNames() (names []string) {
	for role := range Volumes {
		names = append(names, p.Name(role))
	}
	return names
}
