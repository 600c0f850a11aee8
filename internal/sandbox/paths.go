package sandbox

import (
	"strings"

	"github.com/sandstile/sandstile/internal/changes/volume"
)

// UserID is the id of the agent's user and of its group.
const UserID = 1000

// ProgramPath is the path of Sandstile's own program in every container but a service's.
const ProgramPath = toolsFolder + "/sandstile"

// The folders in a sandbox's containers.
const (
	ReposFolder = "/repos"
	HomeFolder  = "/home/agent"
	TempFolder  = "/tmp"
	// MeasuredFolder has a mount of everything that counts towards the disk limit, in the
	// container that measures it.
	MeasuredFolder = "/sandstile-measured"

	toolsFolder = "/sandstile"
	// startFolder is mounted only in helper containers, so the agent cannot change it.
	startFolder = "/sandstile-start"
)

// MountPoints says where a container mounts each volume. The one exception is the sandbox's own
// container, which has [RoleTemp] at [TempFolder]. A helper container needs a /tmp of its own.
var MountPoints = map[Role]string{
	RoleTools: toolsFolder,
	RoleRepos: ReposFolder,
	RoleHome:  HomeFolder,
	RoleTemp:  "/sandstile-temp",
	RoleStart: startFolder,
}

// RepoLayout says where a helper container finds the agent's work.
var RepoLayout = volume.Layout{
	Repos:        ReposFolder,
	Start:        startFolder,
	OtherVolumes: map[string]string{HomeFolder: MountPoints[RoleHome], TempFolder: MountPoints[RoleTemp]},
}

// agentFolders has the volumes that the agent can write, and the folders at which it sees them.
var agentFolders = map[Role]string{RoleRepos: ReposFolder, RoleHome: HomeFolder, RoleTemp: TempFolder}

// VolumeOf returns the volume that holds a path in the sandbox. The default is [RoleRepos].
func VolumeOf(path string) Role {
	for role, folder := range agentFolders {
		if strings.HasPrefix(path, folder+"/") {
			return role
		}
	}
	return RoleRepos
}

// VolumeFolderOf returns the folder at which the sandbox sees the volume that holds path.
func VolumeFolderOf(path string) string { return agentFolders[VolumeOf(path)] }
