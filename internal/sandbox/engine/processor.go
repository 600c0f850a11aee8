package engine

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// ProcessorUse returns the percentage of one processor that a container uses now. That takes seconds.
func (e Engine) ProcessorUse(ctx context.Context, container string) (float64, error) {
	if e != Podman {
		return e.figure(ctx, container, "{{.CPUPerc}}")
	}
	// Podman's percentage is an average over the container's life.
	before, err := e.figure(ctx, container, "{{.CPUNano}}")
	if err != nil {
		return 0, err
	}
	began := time.Now()
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	after, err := e.figure(ctx, container, "{{.CPUNano}}")
	if err != nil {
		return 0, err
	}
	return 100 * (after - before) / float64(time.Since(began)), nil
}

func (e Engine) figure(ctx context.Context, container, format string) (float64, error) {
	out, err := e.Output(ctx, "stats", "--no-stream", "--format", format, container)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSuffix(out, "%"), 64)
}
