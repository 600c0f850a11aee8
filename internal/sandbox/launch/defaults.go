package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// tracer is a variable of the engine's command, which no container should have.
const tracer = "SANDSTILE_TRACER=1"

// createFirst is create for a sandbox's first container, which shows what the engine does
// to all of them. It passes on warnings, such as that a limit cannot be enforced.
func (s *Sandbox) createFirst(ctx context.Context, role sandbox.Role, args []string) error {
	var complaint engine.Complaint
	cmd := s.Plan.Engine.Command(ctx, append([]string{"create"}, args...)...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), tracer), &complaint
	if err := cmd.Run(); err != nil {
		return complaint.Or(err)
	}
	if warning := complaint.Or(nil); warning != nil {
		s.Warn(fmt.Sprintf("%s says: %v", s.Plan.Engine, warning))
	}
	return s.refuseSharing(ctx, role)
}

// refuseSharing fails if the engine's configuration has given a container something of this
// machine's. Podman's can, and no flag that every Podman knows takes it back.
func (s *Sandbox) refuseSharing(ctx context.Context, role sandbox.Role) error {
	c, err := s.inspect(ctx, role)
	if err != nil {
		return err
	}
	if slices.Contains(c.Config.Env, tracer) {
		return errors.New("the engine gives every container your variables: take env_host out of containers.conf")
	}
	for _, mount := range c.Mounts {
		if mount.Type == "bind" {
			return fmt.Errorf("the engine gives every container %q: take that out of volumes or mounts in containers.conf", mount.Source)
		}
	}
	return nil
}
