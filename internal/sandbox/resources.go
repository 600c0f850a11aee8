package sandbox

import (
	"fmt"
	"regexp"
	"strings"
)

// Resources names the containers and volumes of one session's sandbox.
type Resources struct {
	Installation string `json:"installation" doc:"The label on the containers and volumes of all of this state folder's sandboxes"`
	Session      string `json:"session"`
	// Generation is above zero once an earlier sandbox of the session has left a volume with a
	// file that could not be stored. A resume then needs new volumes, because that file may be
	// what filled the disk.
	Generation int `json:"generation,omitempty" doc:"A number that tells the sandbox's volumes from those that earlier sandboxes of the session have left"`
}

// A Role says what a container or volume is for. It is the last part of the resource's name.
type Role string

// The containers that every sandbox has. A helper container has its [Job] as its role.
const (
	RoleSandbox Role = "sandbox" // runs the agent
	RoleRelay   Role = "relay"   // owns the sandbox's network namespace
)

// The volumes that every sandbox has.
const (
	RoleTools Role = "tools" // Sandstile's own program
	RoleRepos Role = "repos" // the copies of the repositories
	RoleHome  Role = "home"  // the agent's home
	RoleTemp  Role = "temp"  // /tmp, where agents often put worktrees
	RoleStart Role = "start" // the state in which each repository started
)

// VolumeRoles lists the volumes that every sandbox has.
var VolumeRoles = []Role{RoleTools, RoleRepos, RoleHome, RoleTemp, RoleStart}

// ServiceRole returns the role of a Compose service's container.
func ServiceRole(service string) Role { return Role("service-" + service) }

// Name returns the name of a container or volume.
func (r Resources) Name(role Role) string {
	name := "sandstile-" + strings.TrimPrefix(r.Session, "s_") + "-" + string(role)
	if _, agentWrites := agentFolders[role]; agentWrites && r.Generation > 0 {
		name += fmt.Sprint(".", r.Generation)
	}
	return name
}

// VolumeNames returns the names of the volumes in [VolumeRoles].
func (r Resources) VolumeNames() []string {
	var names []string
	for _, role := range VolumeRoles {
		names = append(names, r.Name(role))
	}
	return names
}

// IsService reports whether name is the container of one of the sandbox's services.
func (r Resources) IsService(name string) bool {
	return strings.HasPrefix(name, r.Name(ServiceRole("")))
}

// IsReposVolume reports whether name is the session's volume of repositories, of any generation.
func (r Resources) IsReposVolume(name string) bool {
	r.Generation = 0
	withoutGeneration, _, _ := strings.Cut(name, ".")
	return withoutGeneration == r.Name(RoleRepos)
}

var resourceName = regexp.MustCompile(`^sandstile-([a-z2-7]{12})-.`)

// SessionOf returns the id of the session that a container or volume is named for. It reports
// false for a name that [Resources.Name] cannot have made.
func SessionOf(name string) (id string, ok bool) {
	match := resourceName.FindStringSubmatch(name)
	if match == nil {
		return "", false
	}
	return "s_" + match[1], true
}
