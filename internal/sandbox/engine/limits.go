package engine

import (
	"context"
	"slices"
	"strings"
)

// A Controller is the part of cgroups that enforces one of a container's limits.
type Controller string

// The controllers that a sandbox's limits need.
const (
	CPU    Controller = "cpu"
	Memory Controller = "memory"
	PIDs   Controller = "pids"
)

// limitsInfo is the part of an engine's info that tells which limits it can enforce.
type limitsInfo struct {
	CPUCfsQuota, MemoryLimit, PidsLimit *bool // Docker's
}

// doubted also takes Podman's list of controllers.
func (info limitsInfo) doubted(e Engine, ofPodman []Controller) (doubted []Controller) {
	ofDocker := map[Controller]*bool{CPU: info.CPUCfsQuota, Memory: info.MemoryLimit, PIDs: info.PidsLimit}
	for _, c := range []Controller{CPU, Memory, PIDs} {
		if e == Podman && !slices.Contains(ofPodman, c) || ofDocker[c] != nil && !*ofDocker[c] {
			doubted = append(doubted, c)
		}
	}
	return doubted
}

// Lacks returns the controllers without which the engine must run containers. An engine without
// root often has only some. The image must be there, and have git.
func (e Engine) Lacks(ctx context.Context, m Machine, image string) []Controller {
	if e != Podman || len(m.Doubted) == 0 {
		return m.Doubted
	}
	// Podman lists the controllers of its caller's cgroup, and its containers may get more. So it is tried.
	runs := func(flags ...string) bool {
		return e.Run(ctx, slices.Concat([]string{"run", "--rm", "--pull=never", "--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--no-healthcheck"},
			flags, []string{"--entrypoint=git", "--", image, "--version"})...) == nil
	}
	flags := map[Controller]string{CPU: "--cpus=1", Memory: "--memory=512m", PIDs: "--pids-limit=256"}
	lacking := slices.DeleteFunc(slices.Clone(m.Doubted), func(c Controller) bool { return runs(flags[c]) })
	if len(lacking) > 0 && !runs() { // it fails for another reason, which the sandbox's start will show
		return nil
	}
	return lacking
}

// IsSnapFailure reports whether err is how every container fails with Ubuntu's snap of Docker,
// whose AppArmor profile lets none start that has no-new-privileges.
func (m Machine) IsSnapFailure(err error) bool {
	return m.Snap && err != nil && strings.Contains(strings.ToLower(err.Error()), "operation not permitted")
}
