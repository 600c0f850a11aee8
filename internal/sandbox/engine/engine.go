// Package engine calls the user's container engine through its own command, which knows
// where the engine is. Docker and Podman get the same calls, but for a few flags.
package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

// An Engine is the name of an engine's command.
type Engine string

// The engines, in the order in which they are looked for.
const (
	Docker Engine = "docker"
	Podman Engine = "podman"
)

// maxComplaint is how much of a command's stderr is kept.
const maxComplaint = 4 << 10

// Installed returns the engines whose commands are on the PATH.
func Installed() (engines []Engine) {
	for _, e := range []Engine{Docker, Podman} {
		if _, err := exec.LookPath(string(e)); err == nil {
			engines = append(engines, e)
		}
	}
	return engines
}

// Find returns the first engine that answers.
func Find(ctx context.Context) (Engine, Machine, error) {
	failure := errors.New("a sandbox needs a container engine, and neither docker nor podman is on the PATH: install one")
	for i, e := range Installed() {
		machine, err := e.Machine(ctx)
		if err == nil {
			return e, machine, nil
		} else if i == 0 {
			failure = err
		}
	}
	return "", Machine{}, failure
}

// A Machine is where an engine runs its containers.
type Machine struct {
	ID   string // Podman has none, so the folder of its data stands for it
	Arch string // as Go calls it
	CPUs int

	Doubted []Controller // those that it does not list; see [Engine.Lacks]
	Snap    bool         // it is Ubuntu's snap of Docker
}

// Machine asks the engine.
func (e Engine) Machine(ctx context.Context) (Machine, error) {
	var info struct {
		limitsInfo
		ID            string
		DockerRootDir string
		Architecture  string
		NCPU          int
		ServerErrors  []string
		Host          struct { // Podman's
			Arch              string
			CPUs              int
			CgroupControllers []Controller
		}
		Store struct{ GraphRoot string } // Podman's
	}
	out, err := e.Output(ctx, "info", "--format", "{{json .}}")
	if json.Unmarshal([]byte(out), &info) != nil || len(info.ServerErrors) > 0 {
		err = cmp.Or(err, errors.New(cmp.Or(strings.Join(info.ServerErrors, "; "), "its answer cannot be read")))
	}
	if err != nil {
		return Machine{}, fmt.Errorf("%s is installed, but its engine does not answer (%w): start it, and check that `%[1]s info` works", e, err)
	}
	if e == Docker && info.Store.GraphRoot != "" {
		return Machine{}, errors.New("docker is Podman under another name: put podman itself on the PATH")
	}
	arch := cmp.Or(info.Architecture, info.Host.Arch)
	return Machine{
		ID:      cmp.Or(info.ID, info.Store.GraphRoot),
		Arch:    cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[arch], arch),
		CPUs:    max(info.NCPU, info.Host.CPUs),
		Doubted: info.doubted(e, info.Host.CgroupControllers),
		Snap:    strings.HasPrefix(info.DockerRootDir, "/var/snap/docker/"),
	}, nil
}

// Command returns a call that has not been started.
func (e Engine) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(e), args...)
	cmd.WaitDelay = time.Second
	detach(cmd)
	return cmd
}

// Run makes a call. Its error has the end of what that said.
func (e Engine) Run(ctx context.Context, args ...string) error {
	return e.Stream(ctx, nil, nil, args...)
}

// Output is Run for a call that prints something.
func (e Engine) Output(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := e.Stream(ctx, nil, &out, args...)
	return strings.TrimSpace(out.String()), err
}

// Stream is Run with a stdin and a stdout, either of which may be nil.
func (e Engine) Stream(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	var complaint Complaint
	cmd := e.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &complaint
	if err := cmd.Run(); err != nil {
		return cmp.Or(context.Cause(ctx), complaint.Or(fmt.Errorf("%s %s: %w", e, args[0], err)))
	}
	return nil
}

// Feed is Stream with a stdin that write makes. An error of write's comes first, since it
// is the cause of any other.
func (e Engine) Feed(ctx context.Context, write func(io.Writer) error, args ...string) error {
	in, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(pipe)
		written <- err
		_ = pipe.CloseWithError(err)
	}()
	err := e.Stream(ctx, in, nil, args...)
	select {
	case failed := <-written:
		return cmp.Or(failed, err)
	default: // the call has ended first
		_ = in.Close()
		failed := <-written
		return cmp.Or(err, failed)
	}
}

// HasImage reports whether the engine has an image without pulling it.
func (e Engine) HasImage(ctx context.Context, image string) bool {
	return e.Run(ctx, "image", "inspect", "--format", "{{.Id}}", "--", image) == nil
}

// A Complaint keeps the end of a command's stderr.
type Complaint struct {
	text []byte
}

func (c *Complaint) Write(p []byte) (int, error) {
	c.text = append(c.text, p[max(0, len(p)-maxComplaint):]...)
	c.text = c.text[max(0, len(c.text)-maxComplaint):]
	return len(p), nil
}

// Or returns the complaint as an error on one line, or err if there was none.
func (c *Complaint) Or(err error) error {
	if words := bytes.Fields(c.text); len(words) > 0 {
		return errors.New(strings.TrimPrefix(string(bytes.Join(words, []byte(" "))), "sandstile: "))
	}
	return err
}
