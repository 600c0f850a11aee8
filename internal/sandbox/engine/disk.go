package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

const (
	measureTimeout = 5 * time.Minute
	// measureStopTimeout is how long a cancelled measurement has to end by itself.
	measureStopTimeout = 20 * time.Second
)

// WatchFreeSpace calls report with the free space of the engine's disk, at once and then at each
// change. It returns only with an error, when ctx ends or the watch fails. The watch runs in the
// relay's container, where the agent can neither stop nor starve it.
func (c CLI) WatchFreeSpace(ctx context.Context, r sandbox.Resources, report func(disk.FreeSpace)) error {
	reader, writer := io.Pipe()
	var command sync.WaitGroup
	defer command.Wait()
	defer reader.Close()
	command.Go(func() {
		err := c.stream(ctx, nil, writer, "exec", "--user=65534:65534", r.Name(sandbox.RoleRelay), sandbox.ProgramPath, "inside", string(sandbox.JobWatchDisk))
		_ = writer.CloseWithError(err)
	})
	decoder := json.NewDecoder(reader)
	for {
		var free disk.FreeSpace
		if err := decoder.Decode(&free); err != nil {
			return err
		}
		report(free)
	}
}

// Pause freezes the sandbox and its services, so that they stop writing. It ignores failures: a
// container may have exited or be paused already, and on an engine without cgroups the sandbox
// only runs a little longer.
func (c CLI) Pause(ctx context.Context, r sandbox.Resources) { c.runOnWorkloads(ctx, r, "pause") }

// Unpause undoes [CLI.Pause].
func (c CLI) Unpause(ctx context.Context, r sandbox.Resources) { c.runOnWorkloads(ctx, r, "unpause") }

// runOnWorkloads runs a subcommand on the sandbox's own container and each service's, in parallel.
func (c CLI) runOnWorkloads(ctx context.Context, r sandbox.Resources, subcommand string) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var commands sync.WaitGroup
	defer commands.Wait()
	// The sandbox is the likeliest writer, so it does not wait for the listing.
	commands.Go(func() { _ = c.run(ctx, subcommand, r.Name(sandbox.RoleSandbox)) })
	containers, _ := c.listSession(ctx, containerKind, r)
	for _, container := range containers {
		if r.IsService(container) {
			commands.Go(func() { _ = c.run(ctx, subcommand, container) })
		}
	}
}

// MeasureDisk returns how many bytes the sandbox and its services have in their volumes and
// writable layers. It may stop counting above the plan's disk limit.
func (c CLI) MeasureDisk(ctx context.Context, r sandbox.Resources, plan sandbox.Plan) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	names, err := c.listSession(ctx, containerKind, r)
	names = slices.DeleteFunc(names, func(name string) bool {
		return name != r.Name(sandbox.RoleSandbox) && !r.IsService(name)
	})
	if err != nil || len(names) == 0 {
		return 0, err
	}
	containers, err := c.inspectAll(ctx, names)
	if err != nil {
		return 0, err
	}

	layersHidden := slices.ContainsFunc(containers, func(d containerDetails) bool { return d.GraphDriver.Data.UpperDir == "" })
	if !layersHidden {
		used, err := c.measureMounts(ctx, r, plan, containers, slices.Concat(volumeSources(containers), c.layerSources(containers)))
		if err == nil || ctx.Err() != nil {
			return used, err
		}
	}

	// The engine does not show the layers' folders or will not mount them, so it has to measure
	// the layers itself.
	containers, err = c.inspectAll(ctx, names, "--size")
	if err != nil {
		return 0, err
	}
	used, err := c.measureMounts(ctx, r, plan, containers, volumeSources(containers))
	for _, container := range containers {
		used += container.SizeRw
		if container.SizeRw < 0 {
			err = errors.Join(err, fmt.Errorf("%s cannot measure the layer of %s", c.name, container.Name))
		}
	}
	return used, err
}

func (c CLI) inspectAll(ctx context.Context, containers []string, flags ...string) ([]containerDetails, error) {
	out, err := c.output(ctx, slices.Concat([]string{"container", "inspect"}, flags, containers)...)
	if err != nil {
		return nil, err
	}
	var details []containerDetails
	err = json.Unmarshal([]byte(out), &details)
	return details, err
}

// volumeSources returns the first part of a --mount flag for each volume that the containers can write.
func volumeSources(containers []containerDetails) []string {
	var sources []string
	for _, container := range containers {
		for _, mount := range container.Mounts {
			if mount.Type == "volume" && mount.RW {
				sources = append(sources, "type=volume,source="+mount.Name)
			}
		}
	}
	return sources
}

// layerSources is like volumeSources for the containers' writable layers and the files beside them.
func (c CLI) layerSources(containers []containerDetails) []string {
	var sources []string
	for _, container := range containers {
		paths := []string{container.GraphDriver.Data.UpperDir}
		if c.name == sandbox.Docker {
			paths = append(paths, container.HostsPath, container.HostnamePath, container.ResolvConfPath)
		}
		for _, path := range paths {
			if path != "" {
				sources = append(sources, "type=bind,source="+path)
			}
		}
	}
	return sources
}

// measureMounts measures the sources in a helper container that mounts them read-only. The helper
// runs as root, so that no folder is closed to it and the agent cannot signal it. It shares the
// sandbox's PID namespace, to count the deleted files that the agent's processes hold open.
func (c CLI) measureMounts(ctx context.Context, r sandbox.Resources, plan sandbox.Plan, containers []containerDetails, sources []string) (int64, error) {
	args := append([]string{"run"}, c.ConfinementFlags(r, plan.ForHelper(), sandbox.Role(sandbox.JobMeasureDisk))...)
	args = append(args, "--rm", "--interactive", "--network=none", "--read-only", "--workdir=/", "--no-healthcheck",
		c.MountFlag(r, sandbox.RoleTools, ReadOnly), EntrypointFlag,
		"--user=0:0", "--cap-add=DAC_OVERRIDE", "--cap-add=SYS_PTRACE",
		"--security-opt=label=disable", // SELinux closes each container's files to the others.
	)
	for _, container := range containers {
		// Podman cannot join a paused container, and does not report one as running.
		if strings.TrimPrefix(container.Name, "/") == r.Name(sandbox.RoleSandbox) && container.State.Running {
			args = append(args, "--pid=container:"+r.Name(sandbox.RoleSandbox))
		}
	}
	slices.Sort(sources)
	for i, source := range slices.Compact(sources) {
		args = append(args, fmt.Sprintf("--mount=%s,target=%s/%d,ro", source, sandbox.MeasuredFolder, i))
	}
	args = append(args, JobArgs(plan, sandbox.JobMeasureDisk)...)
	args = append(args, fmt.Sprint(plan.Settings.Disk))

	var stdout strings.Builder
	var stderr stderrTail
	cmd := c.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	// The job gives up when its stdin ends. Killing the command instead would leave the container
	// behind, and that would keep the volumes from being removed.
	cmd.Cancel = stdin.Close
	cmd.WaitDelay = measureStopTimeout
	if err := cmd.Run(); err != nil {
		return 0, cmp.Or(stderr.err(), err)
	}
	return strconv.ParseInt(strings.TrimSpace(stdout.String()), 10, 64)
}
