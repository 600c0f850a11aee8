package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// The jobs that keep the disk limit. The first runs in the relay's container, and the second in one of its own.
const (
	WatchDisk   Job = "watch-disk"
	MeasureDisk Job = "measure-disk"
)

const (
	// MeasuredFolder has all that [MeasureDisk] counts.
	MeasuredFolder = "/sandstile-measured"
	measureTimeout = 5 * time.Minute
)

// A writer is what the engine says of the sandbox's container or a service's.
type writer struct {
	Name   string
	State  struct{ Running bool }
	Mounts []struct {
		Type, Name string
		RW         bool
	}
	GraphDriver struct{ Data struct{ UpperDir string } } // its writable layer, with an overlay driver
	SizeRw      int64                                    // the size of that, if it was asked for

	HostsPath, HostnamePath, ResolvConfPath string // Docker's files, which a service's root can write
}

// Writers returns the names of the containers in which the sandbox can write.
func (p Resources) Writers(ctx context.Context, e engine.Engine) ([]string, error) {
	names, err := p.Standing(ctx, e, ContainerKind)
	return slices.DeleteFunc(names, func(name string) bool {
		return name != p.Name(RoleSandbox) && !strings.HasPrefix(name, p.Name("service-"))
	}), err
}

func inspectWriters(ctx context.Context, e engine.Engine, args ...string) (writers []writer, _ error) {
	out, err := e.Output(ctx, append([]string{"container", "inspect"}, args...)...)
	if err != nil {
		return nil, err
	}
	return writers, json.Unmarshal([]byte(out), &writers)
}

// MeasureDisk returns what the sandbox and its services have in their volumes and writable layers.
func (p Resources) MeasureDisk(ctx context.Context, plan Plan) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	names, err := p.Writers(ctx, plan.Engine)
	if err != nil || len(names) == 0 {
		return 0, err
	}
	writers, err := inspectWriters(ctx, plan.Engine, names...)
	if err != nil {
		return 0, err
	}
	if !slices.ContainsFunc(writers, func(w writer) bool { return w.GraphDriver.Data.UpperDir == "" }) {
		if used, err := p.runMeter(ctx, plan, writers, true); err == nil || ctx.Err() != nil {
			return used, err
		}
	}
	// The engine does not show the layers' folders, or will not mount them, so it must measure those itself.
	if writers, err = inspectWriters(ctx, plan.Engine, append([]string{"--size"}, names...)...); err != nil {
		return 0, err
	}
	used, err := p.runMeter(ctx, plan, writers, false)
	for _, w := range writers {
		if used += w.SizeRw; w.SizeRw < 0 {
			err = errors.Join(err, fmt.Errorf("%s cannot measure the layer of %s", plan.Engine, w.Name))
		}
	}
	return used, err
}

// runMeter measures in a container that has it all read-only. It is root, so that no folder is closed to it
// and the agent cannot touch it. It sees the sandbox's processes, for the deleted files that they hold.
func (p Resources) runMeter(ctx context.Context, plan Plan, writers []writer, withLayers bool) (int64, error) {
	e := plan.Engine
	args := slices.Concat([]string{"run"}, p.Confined(Role(MeasureDisk), plan.ForHelper()), []string{
		"--rm", "--interactive", "--network=none", "--read-only", "--workdir=/", "--no-healthcheck", p.Mount(e, RoleTools, false), "--entrypoint=" + Program,
		"--user=0:0", "--cap-add=DAC_OVERRIDE", "--cap-add=SYS_PTRACE",
		"--security-opt=label=disable", // with SELinux, each container's files are closed to the others
	})
	var sources []string
	for _, w := range writers {
		// Podman cannot join a paused container, and does not call that one running.
		if strings.TrimPrefix(w.Name, "/") == p.Name(RoleSandbox) && w.State.Running {
			args = append(args, "--pid=container:"+p.Name(RoleSandbox))
		}
		sources = append(sources, w.sources(e, withLayers)...)
	}
	slices.Sort(sources)
	for i, source := range slices.Compact(sources) {
		args = append(args, fmt.Sprintf("--mount=%s,target=%s/%d,ro", source, MeasuredFolder, i))
	}
	args = append(args, "--", plan.Settings.Image, "inside", string(MeasureDisk), fmt.Sprint(plan.Settings.Disk))

	var out strings.Builder
	if err := runUntilDone(ctx, e, &out, args...); err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(out.String()), 10, 64)
}

// sources returns the start of a --mount for each place in which the container can write.
func (w writer) sources(e engine.Engine, withLayer bool) (sources []string) {
	for _, mount := range w.Mounts {
		if mount.Type == "volume" && mount.RW {
			sources = append(sources, "type=volume,source="+mount.Name)
		}
	}
	paths := []string{w.GraphDriver.Data.UpperDir}
	if e == engine.Docker {
		paths = append(paths, w.HostsPath, w.HostnamePath, w.ResolvConfPath)
	}
	for _, path := range paths {
		if withLayer && path != "" {
			sources = append(sources, "type=bind,source="+path)
		}
	}
	return sources
}

// runUntilDone is for a job that ends when its stdin does. When ctx ends it closes that and waits, since
// a call that is killed leaves its container behind, which would keep the volumes from being removed.
func runUntilDone(ctx context.Context, e engine.Engine, out io.Writer, args ...string) error {
	var complaint engine.Complaint
	cmd := e.Command(ctx, args...)
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr, cmd.Cancel, cmd.WaitDelay = out, &complaint, in.Close, 20*time.Second
	if err := cmd.Run(); err != nil {
		return complaint.Or(err)
	}
	return nil
}
