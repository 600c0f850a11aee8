package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// A container is a part of what the engine says of one.
type container struct {
	Config struct{ Env []string }
	Mounts []mount
}

type mount struct{ Type, Source, Destination string }

func (s *Sandbox) inspect(ctx context.Context, role sandbox.Role) (c container, _ error) {
	out, err := s.Plan.Engine.Output(ctx, "container", "inspect", "--format", "{{json .}}", s.Stay.Resources.Name(role))
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal([]byte(out), &c); err != nil {
		return c, fmt.Errorf("reading what %s says of a container: %w", s.Plan.Engine, err)
	}
	return c, nil
}

// volumeWith returns the folder of the innermost volume that has target, or else the root.
func (c container) volumeWith(target string) string {
	for target != "/" && !slices.ContainsFunc(c.Mounts, func(m mount) bool { return m.Destination == target }) {
		target = path.Dir(target)
	}
	return target
}
