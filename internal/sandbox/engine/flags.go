package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// These labels are on every container and volume. The supervisor's reaper finds leftovers by them.
const (
	installationLabel = "sandstile.installation"
	sessionLabel      = "sandstile.session"
)

func labels(r sandbox.Resources) []string {
	return []string{installationLabel + "=" + r.Installation, sessionLabel + "=" + r.Session}
}

func labelFlags(r sandbox.Resources) []string {
	var flags []string
	for _, label := range labels(r) {
		flags = append(flags, "--label", label)
	}
	return flags
}

// ConfinementFlags returns the flags that every container gets, including a service's: its name
// and labels, no privileges, and the plan's limits.
func (c CLI) ConfinementFlags(r sandbox.Resources, plan sandbox.Plan, role sandbox.Role) []string {
	flags := append(labelFlags(r), "--name", r.Name(role), "--pull=never", "--log-driver=none", "--stop-timeout=0",
		"--cap-drop=ALL", "--security-opt=no-new-privileges")

	limits := plan.Settings
	if !slices.Contains(plan.Unenforced, sandbox.ControllerCPU) {
		flags = append(flags, fmt.Sprint("--cpus=", limits.CPUs))
	}
	if !slices.Contains(plan.Unenforced, sandbox.ControllerMemory) {
		flags = append(flags, fmt.Sprint("--memory=", limits.Memory), fmt.Sprint("--memory-swap=", limits.Memory))
	}
	if !slices.Contains(plan.Unenforced, sandbox.ControllerPIDs) {
		flags = append(flags, fmt.Sprint("--pids-limit=", limits.PIDs))
	}
	if c.name == sandbox.Podman {
		// Podman lets a command named init write to its cgroup, and containers.conf can make
		// containers privileged or share the host's namespaces.
		flags = append(flags, "--systemd=false", "--privileged=false", "--pid=private", "--ipc=private")
	}
	// Unless these are set, the engine's command passes on the host's proxies with their passwords.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"} {
		flags = append(flags, "--env="+name+"=", "--env="+strings.ToLower(name)+"=")
	}
	return flags
}

// AgentContainerArgs returns the arguments of create or run for a confined container in which
// the agent's user runs a job. The job's own arguments can be appended.
func (c CLI) AgentContainerArgs(r sandbox.Resources, plan sandbox.Plan, role sandbox.Role, job sandbox.Job, flags []string) []string {
	args := append(c.ConfinementFlags(r, plan, role), flags...)
	if c.name == sandbox.Podman {
		// For a user that the image lacks, Podman would make the working folder the home.
		args = append(args, fmt.Sprintf("--passwd-entry=agent:*:%d:%[1]d::%s:/bin/sh", sandbox.UserID, sandbox.HomeFolder))
	}
	args = append(args, fmt.Sprintf("--user=%d:%[1]d", sandbox.UserID), "--env=HOME="+sandbox.HomeFolder, "--no-healthcheck",
		c.MountFlag(r, sandbox.RoleTools, ReadOnly), EntrypointFlag)
	return append(args, JobArgs(plan, job)...)
}

// EntrypointFlag makes a container run Sandstile's program instead of its image's entrypoint.
const EntrypointFlag = "--entrypoint=" + sandbox.ProgramPath

// JobArgs returns what follows the flags of a container with [EntrypointFlag]: the image, and
// the arguments that select a job.
func JobArgs(plan sandbox.Plan, job sandbox.Job) []string {
	return []string{"--", plan.Settings.Image, "inside", string(job)}
}

// A MountMode says whether a container can write to a volume.
type MountMode int

// The mount modes.
const (
	ReadOnly MountMode = iota
	ReadWrite
)

// MountFlag returns the flag that mounts a volume at its place in [sandbox.MountPoints].
func (c CLI) MountFlag(r sandbox.Resources, volume sandbox.Role, mode MountMode) string {
	return c.MountAtFlag(r, volume, sandbox.MountPoints[volume], mode)
}

// MountAtFlag returns the flag that mounts a volume at target.
//
// If serve has just removed the volume, the engine creates it again, and it then needs the labels
// too. Only Docker can be told so. [CLI.ListVolumes] finds Podman's unlabelled volumes by name.
func (c CLI) MountAtFlag(r sandbox.Resources, volume sandbox.Role, target string, mode MountMode) string {
	flag := "--mount=type=volume,source=" + r.Name(volume) + ",target=" + target
	if mode == ReadOnly {
		flag += ",ro"
	}
	if c.name == sandbox.Docker {
		flag += ",volume-label=" + strings.Join(labels(r), ",volume-label=")
	}
	return flag
}

// AnonymousVolumeFlag returns the flag for a new volume that is removed with its container.
func AnonymousVolumeFlag(target string) string { return "--mount=type=volume,target=" + target }
