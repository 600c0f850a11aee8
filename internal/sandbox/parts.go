package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// Where things are in a sandbox's containers.
const (
	toolsFolder = "/sandstile"
	Program     = toolsFolder + "/sandstile"
	ReposFolder = "/repos"
	HomeFolder  = "/home/agent"
	TempFolder  = "/tmp"
	StartFolder = "/sandstile-start" // which the agent never sees

	// UserID is the agent's, and its group's.
	UserID = 1000
)

const (
	installationLabel = "sandstile.installation"
	sessionLabel      = "sandstile.session"
)

// A Role tells one of a sandbox's parts from the others of its kind.
type Role string

// The containers and the volumes that every sandbox has.
const (
	RoleSandbox Role = "sandbox"
	RoleRelay   Role = "relay"
	RoleTools   Role = "tools"
	RoleRepos   Role = "repos"
	RoleHome    Role = "home"
	RoleTemp    Role = "temp" // a volume, since agents put worktrees there
	RoleStart   Role = "start"
)

// Volumes has the folder of each volume. Only the sandbox has Temp at TempFolder, since a helper needs its own.
var Volumes = map[Role]string{RoleTools: toolsFolder, RoleRepos: ReposFolder, RoleHome: HomeFolder, RoleTemp: "/sandstile-temp", RoleStart: StartFolder}

// Layout is where a helper finds the agent's work.
var Layout = repo.Layout{Repos: ReposFolder, Start: StartFolder, Elsewhere: map[string]string{HomeFolder: Volumes[RoleHome], TempFolder: Volumes[RoleTemp]}}

// Resources names all that the engine holds for one session.
type Resources struct {
	Installation string `json:"installation" doc:"The label of all that this state folder's sandboxes are made of"`
	Session      string `json:"session"`
	Generation   int    `json:"generation,omitempty" doc:"Tells its volumes from those that earlier sandboxes of the session have left"`
}

// Name returns that of a container or a volume.
func (p Resources) Name(role Role) string {
	name := "sandstile-" + strings.TrimPrefix(p.Session, "s_") + "-" + string(role)
	if p.Generation > 0 && agentsVolumes[role] != "" {
		name += fmt.Sprint(".", p.Generation)
	}
	return name
}

// Labels returns the flags by which the reaper knows a part.
func (p Resources) Labels() []string {
	return []string{"--label", installationLabel + "=" + p.Installation, "--label", sessionLabel + "=" + p.Session}
}

// Mount returns the flag that gives a container one of the [Volumes].
func (p Resources) Mount(e engine.Engine, role Role, writable bool) string {
	return p.MountAt(e, role, Volumes[role], writable)
}

// MountAt is Mount for any volume. If serve has removed that meanwhile, the engine makes it
// anew, and it must then have the labels too. Podman has no way to say so.
func (p Resources) MountAt(e engine.Engine, role Role, folder string, writable bool) string {
	flag := "--mount=type=volume,source=" + p.Name(role) + ",target=" + folder + map[bool]string{false: ",ro"}[writable]
	if e == engine.Docker {
		flag += ",volume-label=" + installationLabel + "=" + p.Installation + ",volume-label=" + sessionLabel + "=" + p.Session
	}
	return flag
}

// Confined returns the flags of every container, a service's too.
func (p Resources) Confined(role Role, plan Plan) []string {
	s := plan.Settings
	flags := append(p.Labels(), "--name", p.Name(role), "--pull=never", "--log-driver=none", "--stop-timeout=0",
		"--cap-drop=ALL", "--security-opt=no-new-privileges")
	if !slices.Contains(plan.Unenforced, engine.CPU) {
		flags = append(flags, fmt.Sprint("--cpus=", s.CPUs))
	}
	if !slices.Contains(plan.Unenforced, engine.Memory) {
		flags = append(flags, fmt.Sprint("--memory=", s.Memory), fmt.Sprint("--memory-swap=", s.Memory))
	}
	if !slices.Contains(plan.Unenforced, engine.PIDs) {
		flags = append(flags, fmt.Sprint("--pids-limit=", s.PIDs))
	}
	if plan.Engine == engine.Podman {
		// Or a command named init would get to write its cgroup, and the configuration could share the rest.
		flags = append(flags, "--systemd=false", "--privileged=false", "--pid=private", "--ipc=private")
	}
	// Or the engine's command would pass on this machine's proxies, with their passwords.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"} {
		flags = append(flags, "--env="+name+"=", "--env="+strings.ToLower(name)+"=")
	}
	return flags
}

// Inside returns the arguments of create or run for a container of the sandbox's image in
// which the agent's user runs `sandstile inside`, whose own arguments come next.
func (p Resources) Inside(role Role, plan Plan, flags ...string) []string {
	if plan.Engine == engine.Podman { // which would make the work folder the home of a user that the image lacks
		flags = append(flags, fmt.Sprintf("--passwd-entry=agent:*:%d:%[1]d::%s:/bin/sh", UserID, HomeFolder))
	}
	return slices.Concat(p.Confined(role, plan), flags, []string{
		fmt.Sprintf("--user=%d:%[1]d", UserID), "--env=HOME=" + HomeFolder, "--no-healthcheck", p.Mount(plan.Engine, RoleTools, false),
		"--entrypoint=" + Program, "--", plan.Settings.Image, "inside",
	})
}

// Helper returns the call for one job on the volumes, in a container with no network that
// the agent cannot reach.
func (p Resources) Helper(job Job, plan Plan) []string {
	flags := []string{"--rm", "--interactive", "--network=none", "--workdir=/"}
	for _, role := range []Role{RoleRepos, RoleHome, RoleTemp, RoleStart} {
		flags = append(flags, p.Mount(plan.Engine, role, job == CopyRepositories || job == UnpackConversation))
	}
	return slices.Concat([]string{"run"}, p.Inside(Role(job), plan.ForHelper(), flags...), []string{string(job)})
}

// A Job is what `sandstile inside` does in one of a sandbox's containers.
type Job string

// Those of a helper. The first three write the volumes from stdin, and the others write stdout from them.
const (
	InitVolumes        Job = "stock"
	CopyRepositories   Job = "plant"
	UnpackConversation Job = "unpack"
	Collect            Job = "collect"
	PackConversation   Job = "pack"
)

// Those of the relay and of the sandbox itself.
const (
	RunRelay   Job = "relay"
	Wait       Job = "wait"
	OnTerminal Job = "terminal"
	Review     Job = "review"
)
