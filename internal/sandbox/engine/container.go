package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// Create creates a container without starting it. The arguments must begin with [CLI.ConfinementFlags].
func (c CLI) Create(ctx context.Context, args []string) error {
	return c.run(ctx, append([]string{"create"}, args...)...)
}

// tracerVariable is set for the engine's command. It shows up in a container only if the engine
// passes on its caller's variables.
const tracerVariable = "SANDSTILE_TRACER=1"

// CreateAndAudit is [CLI.Create] for a sandbox's first container, which shows what the engine does
// to all of them. It fails if the engine has given the container the host's variables or folders.
// Podman's configuration can do that, and no flag that every Podman knows takes it back.
//
// It passes the engine's warnings to warn, such as that a limit cannot be enforced.
func (c CLI) CreateAndAudit(ctx context.Context, container string, args []string, warn func(string)) error {
	var stderr stderrTail
	cmd := c.command(ctx, append([]string{"create"}, args...)...)
	cmd.Env = append(cmd.Environ(), tracerVariable)
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return cmp.Or(stderr.err(), err)
	}
	if warning := stderr.err(); warning != nil {
		warn(fmt.Sprintf("%s says: %v", c.name, warning))
	}

	details, err := c.inspect(ctx, container)
	if err != nil {
		return err
	}
	if slices.Contains(details.Config.Env, tracerVariable) {
		return errors.New("the engine gives every container your variables: take env_host out of containers.conf")
	}
	for _, mount := range details.Mounts {
		if mount.Type == "bind" {
			return fmt.Errorf("the engine gives every container %q: take that out of volumes or mounts in containers.conf", mount.Source)
		}
	}
	return nil
}

// containerDetails is the part of the output of `container inspect` that is used.
type containerDetails struct {
	Name   string
	Config struct{ Env []string }
	State  struct{ Running bool }
	Mounts []struct {
		Type, Name, Source, Destination string
		RW                              bool
	}
	// UpperDir is the folder of the container's writable layer. Only an overlay driver has one.
	GraphDriver struct{ Data struct{ UpperDir string } }
	// SizeRw is the size of the writable layer. It is set only with --size.
	SizeRw int64
	// Docker keeps these three files outside the layer, and a service's root can write to them.
	HostsPath, HostnamePath, ResolvConfPath string
}

func (c CLI) inspect(ctx context.Context, container string) (containerDetails, error) {
	out, err := c.output(ctx, "container", "inspect", "--format", "{{json .}}", container)
	if err != nil {
		return containerDetails{}, err
	}
	var details containerDetails
	if err := json.Unmarshal([]byte(out), &details); err != nil {
		return containerDetails{}, fmt.Errorf("reading what %s says of a container: %w", c.name, err)
	}
	return details, nil
}

// MountTargets returns the folders at which a container has a volume, including the volumes
// that its image asks for.
func (c CLI) MountTargets(ctx context.Context, container string) ([]string, error) {
	details, err := c.inspect(ctx, container)
	var targets []string
	for _, mount := range details.Mounts {
		targets = append(targets, mount.Destination)
	}
	return targets, err
}

// CopyInto unpacks the tar archive that write produces into a folder of a container that has
// not started. Podman writes to a volume only if the folder itself is in that volume.
func (c CLI) CopyInto(ctx context.Context, container, folder string, write func(io.Writer) error) error {
	return c.feed(ctx, write, "cp", "--archive=false", "-", container+":"+folder)
}

// Start starts a container in the background.
func (c CLI) Start(ctx context.Context, container string) error {
	return c.run(ctx, "start", container)
}

// StartAndWait starts a container with the given stdin, and waits for it to exit.
func (c CLI) StartAndWait(ctx context.Context, container string, stdin io.Reader) error {
	return c.stream(ctx, stdin, nil, "start", "--attach", "--interactive", container)
}

// AttachRelay starts the sandbox's relay, and returns its stdout and stdin as one stream. The
// caller must close the stream and then call wait, which returns the end of the relay's stderr
// as an error, or nil if that is empty.
func (c CLI) AttachRelay(ctx context.Context, r sandbox.Resources) (stdio io.ReadWriteCloser, wait func() error, err error) {
	var stderr stderrTail
	cmd := c.command(ctx, "start", "--attach", "--interactive", r.Name(sandbox.RoleRelay))
	cmd.Stderr = &stderr
	stdin, errStdin := cmd.StdinPipe()
	stdout, errStdout := cmd.StdoutPipe()
	if err := errors.Join(errStdin, errStdout); err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	wait = func() error {
		// A relay that has failed gets a second to say why.
		kill := time.AfterFunc(time.Second, func() { _ = cmd.Cancel() })
		defer kill.Stop()
		_ = cmd.Wait()
		return stderr.err()
	}
	return pipePair{stdout, stdin}, wait, nil
}

// A pipePair joins a command's stdout and stdin into one stream.
type pipePair struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipePair) Close() error { return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close()) }

// Exec runs a command in a running container. Stdout may be nil.
func (c CLI) Exec(ctx context.Context, container string, command []string, stdout io.Writer) error {
	return c.stream(ctx, nil, stdout, append([]string{"exec", container}, command...)...)
}

// InteractiveCommand is like [CLI.Exec], but passes on stdin too and leaves it to the caller to
// connect the streams and start the command.
func (c CLI) InteractiveCommand(ctx context.Context, container string, command []string) *exec.Cmd {
	return c.command(ctx, append([]string{"exec", "--interactive", container}, command...)...)
}

// Kill stops a container at once. It fails if the container is not running.
func (c CLI) Kill(ctx context.Context, container string) error {
	return c.run(ctx, "kill", container)
}

// RemoveExited removes a container that has exited, with its anonymous volumes.
func (c CLI) RemoveExited(ctx context.Context, container string) error {
	return c.run(ctx, "rm", "--volumes", container)
}

// State is the state of a container.
type State struct {
	Running  bool
	ExitCode int
	// HealthPending is true if the image has a health check that does not pass yet.
	HealthPending bool
}

// State returns the state of a container.
func (c CLI) State(ctx context.Context, container string) (State, error) {
	out, err := c.output(ctx, "inspect", "--format", "{{.State.Running}} {{.State.ExitCode}} {{with .State.Health}}{{.Status}}{{end}}", container)
	if err != nil {
		return State{}, err
	}
	var state State
	var health string
	_, _ = fmt.Sscan(out, &state.Running, &state.ExitCode, &health) // Without a check there is no third field.
	state.HealthPending = health == "starting" || health == "unhealthy"
	return state, nil
}

// RunHealthCheck runs the health check of a container's image, and reports whether it passed.
// Podman needs that, because it leaves the checks to systemd, which may be absent. Docker runs
// them by itself and has no such command, so the result there is always false.
func (c CLI) RunHealthCheck(ctx context.Context, container string) bool {
	return c.name == sandbox.Podman && c.run(ctx, "healthcheck", "run", container) == nil
}

// LogTail returns the last lines of a container's log, joined into one line.
func (c CLI) LogTail(ctx context.Context, container string) string {
	out, _ := c.command(ctx, "logs", "--tail=5", container).CombinedOutput() // The engine's own error is as useful as the log.
	return strings.Join(strings.Fields(string(out)), " ")
}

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
