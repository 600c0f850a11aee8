package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// Info describes an engine and the machine on which it runs containers.
type Info struct {
	// ID tells one engine from another. Podman has no id, so its data folder is used.
	ID string
	// Arch is the processor architecture, as GOARCH names it.
	Arch string
	CPUs int

	unlistedControllers []sandbox.Controller // see [CLI.MissingControllers]
	isSnap              bool                 // Ubuntu's snap of Docker
}

// Find returns the first installed engine that answers. If none does, the error is that of the
// preferred one.
func Find(ctx context.Context) (sandbox.EngineName, Info, error) {
	var firstErr error
	for _, name := range sandbox.EngineNames {
		if _, err := exec.LookPath(string(name)); err != nil {
			continue
		}
		info, err := New(name).info(ctx)
		if err == nil {
			return name, info, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return "", Info{}, cmp.Or(firstErr, errors.New("a sandbox needs a container engine, and neither docker nor podman is on the PATH: install one"))
}

// ID returns the id of the engine that the command reaches at present, which depends on the
// user's context and on variables such as DOCKER_HOST. It fails if no engine answers.
func (c CLI) ID(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	info, err := c.info(ctx)
	return info.ID, err
}

// infoOutput is the part of the output of `info` that is used.
type infoOutput struct {
	// These fields are Docker's.
	ID                                  string
	DockerRootDir                       string
	Architecture                        string
	NCPU                                int
	ServerErrors                        []string
	CPUCfsQuota, MemoryLimit, PidsLimit *bool

	// These fields are Podman's.
	Host struct {
		Arch              string
		CPUs              int
		CgroupControllers []sandbox.Controller
	}
	Store struct{ GraphRoot string }
}

// goArch translates the names that Docker gives to architectures.
var goArch = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

func (c CLI) info(ctx context.Context) (Info, error) {
	text, err := c.output(ctx, "info", "--format", "{{json .}}")
	var out infoOutput
	errDecode := json.Unmarshal([]byte(text), &out)
	if err == nil && (errDecode != nil || len(out.ServerErrors) > 0) {
		err = errors.New(cmp.Or(strings.Join(out.ServerErrors, "; "), "its answer cannot be read"))
	}
	if err != nil {
		return Info{}, fmt.Errorf("%s is installed, but its engine does not answer (%w): start it, and check that `%[1]s info` works", c.name, err)
	}
	if c.name == sandbox.Docker && out.Store.GraphRoot != "" {
		return Info{}, errors.New("docker is Podman under another name: put podman itself on the PATH")
	}
	arch := cmp.Or(out.Architecture, out.Host.Arch)
	return Info{
		ID:                  cmp.Or(out.ID, out.Store.GraphRoot),
		Arch:                cmp.Or(goArch[arch], arch),
		CPUs:                max(out.NCPU, out.Host.CPUs),
		unlistedControllers: out.unlistedControllers(c.name),
		isSnap:              strings.HasPrefix(out.DockerRootDir, "/var/snap/docker/"),
	}, nil
}

// unlistedControllers returns the controllers that the engine says it does not have. If Docker
// says nothing about one, it counts as present, so that no limit is given up without a reason.
func (out infoOutput) unlistedControllers(name sandbox.EngineName) []sandbox.Controller {
	dockerHas := map[sandbox.Controller]*bool{
		sandbox.ControllerCPU:    out.CPUCfsQuota,
		sandbox.ControllerMemory: out.MemoryLimit,
		sandbox.ControllerPIDs:   out.PidsLimit,
	}
	var unlisted []sandbox.Controller
	for _, controller := range []sandbox.Controller{sandbox.ControllerCPU, sandbox.ControllerMemory, sandbox.ControllerPIDs} {
		dockerLacks := dockerHas[controller] != nil && !*dockerHas[controller]
		podmanLacks := name == sandbox.Podman && !slices.Contains(out.Host.CgroupControllers, controller)
		if dockerLacks || podmanLacks {
			unlisted = append(unlisted, controller)
		}
	}
	return unlisted
}

// probeFlags has, for each controller, a flag that makes a container need it.
var probeFlags = map[sandbox.Controller]string{
	sandbox.ControllerCPU:    "--cpus=1",
	sandbox.ControllerMemory: "--memory=512m",
	sandbox.ControllerPIDs:   "--pids-limit=256",
}

// MissingControllers returns the controllers that the engine cannot use for a container. A
// rootless engine often lacks some. The image must be present and contain git.
func (c CLI) MissingControllers(ctx context.Context, info Info, image string) []sandbox.Controller {
	if c.name != sandbox.Podman {
		return info.unlistedControllers
	}
	// Podman lists the controllers of its caller's cgroup, but its containers may get more. Only
	// running a container tells.
	runsWith := func(flags ...string) bool {
		args := []string{"run", "--rm", "--pull=never", "--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--no-healthcheck"}
		return c.run(ctx, slices.Concat(args, flags, []string{"--entrypoint=git", "--", image, "--version"})...) == nil
	}
	var missing []sandbox.Controller
	for _, controller := range info.unlistedControllers {
		if !runsWith(probeFlags[controller]) {
			missing = append(missing, controller)
		}
	}
	if len(missing) > 0 && !runsWith() {
		return nil // The container fails for another reason, which starting the sandbox will show.
	}
	return missing
}

// IsSnapFailure reports whether err is the way in which every sandbox fails with Ubuntu's snap
// of Docker. The snap's AppArmor profile lets no container start that has no-new-privileges.
func (info Info) IsSnapFailure(err error) bool {
	return info.isSnap && err != nil && strings.Contains(strings.ToLower(err.Error()), "operation not permitted")
}
