package engine

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// CPUPercent returns the current CPU use of the sandbox's own container, as a percentage of one
// processor. The answer takes seconds.
func (c CLI) CPUPercent(ctx context.Context, r sandbox.Resources) (float64, error) {
	container := r.Name(sandbox.RoleSandbox)
	if c.name != sandbox.Podman {
		return c.readStat(ctx, container, "{{.CPUPerc}}")
	}

	// Podman's percentage is an average over the container's whole life, so two samples of the
	// CPU time are compared instead.
	before, err := c.readStat(ctx, container, "{{.CPUNano}}")
	if err != nil {
		return 0, err
	}
	start := time.Now()
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	after, err := c.readStat(ctx, container, "{{.CPUNano}}")
	if err != nil {
		return 0, err
	}
	return 100 * (after - before) / float64(time.Since(start)), nil
}

func (c CLI) readStat(ctx context.Context, container, format string) (float64, error) {
	out, err := c.output(ctx, "stats", "--no-stream", "--format", format, container)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSuffix(out, "%"), 64)
}
