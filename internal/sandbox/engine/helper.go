package engine

import (
	"context"
	"io"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// WriteVolumes runs a job in a helper container that can write to the sandbox's volumes.
func (c CLI) WriteVolumes(ctx context.Context, r sandbox.Resources, plan sandbox.Plan, job sandbox.Job, stdin io.Reader) error {
	return c.stream(ctx, stdin, nil, c.helperArgs(r, plan, job, ReadWrite)...)
}

// WriteVolumesFunc is like [CLI.WriteVolumes] for a job whose stdin is produced by write.
func (c CLI) WriteVolumesFunc(ctx context.Context, r sandbox.Resources, plan sandbox.Plan, job sandbox.Job, write func(io.Writer) error) error {
	return c.feed(ctx, write, c.helperArgs(r, plan, job, ReadWrite)...)
}

// ReadVolumes runs a job in a helper container that has the sandbox's volumes read-only, and
// copies the job's output to stdout.
func (c CLI) ReadVolumes(ctx context.Context, r sandbox.Resources, plan sandbox.Plan, job sandbox.Job, stdout io.Writer, jobArgs ...string) error {
	err := c.stream(ctx, nil, stdout, append(c.helperArgs(r, plan, job, ReadOnly), jobArgs...)...)
	if err != nil {
		// The container outlives a command that was killed, and its name is needed for the next attempt.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		_ = c.run(ctx, "rm", "--force", "--volumes", r.Name(sandbox.Role(job)))
	}
	return err
}

func (c CLI) helperArgs(r sandbox.Resources, plan sandbox.Plan, job sandbox.Job, mode MountMode) []string {
	flags := []string{"--rm", "--interactive", "--network=none", "--workdir=/"}
	for _, volume := range []sandbox.Role{sandbox.RoleRepos, sandbox.RoleHome, sandbox.RoleTemp, sandbox.RoleStart} {
		flags = append(flags, c.MountFlag(r, volume, mode))
	}
	return append([]string{"run"}, c.AgentContainerArgs(r, plan.ForHelper(), sandbox.Role(job), job, flags)...)
}
