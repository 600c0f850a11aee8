package sandbox

import "strings"

// A file that could not be stored stays in its volume until the session is discarded. A resume
// meanwhile gets volumes with other names, since such a file may be what filled the disk.

// agentsVolumes has the volumes that the agent writes, with their folders in the sandbox.
var agentsVolumes = map[Role]string{RoleRepos: ReposFolder, RoleHome: HomeFolder, RoleTemp: TempFolder}

func VolumeOf(path string) Role {
	for role, folder := range agentsVolumes {
		if strings.HasPrefix(path, folder+"/") {
			return role
		}
	}
	return RoleRepos
}

// FolderOf returns the folder of the volume that has a path of the sandbox's.
func FolderOf(path string) string { return agentsVolumes[VolumeOf(path)] }
