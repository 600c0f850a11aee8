package compose

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Compose looks for these names when it is given no file. Each list is in order of preference.
var (
	defaultNames  = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	overrideNames = []string{"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"}
)

// addOverrideFile appends the override file that `docker compose up` would merge. It does so only if
// files has one entry, and that is the file that Compose would pick in its folder. The notices say
// what happens to each override file in that folder that the user did not name.
func addOverrideFile(files []string) (_, notices []string) {
	folder, first := filepath.Split(files[0])
	found := existingFiles(folder, defaultNames)
	mayAdd := len(files) == 1 && len(found) > 0 && found[0] == first
	for _, name := range existingFiles(folder, overrideNames) {
		switch path := filepath.Join(folder, name); {
		case slices.Contains(files, path):
		case mayAdd:
			files, mayAdd = []string{files[0], path}, false
			notices = append(notices, fmt.Sprintf("%s is merged into %s, as Compose does", name, first))
		default:
			notices = append(notices, name+" is not merged: name it with another --compose if it should be")
		}
	}
	return files, notices
}

// existingFiles returns the names that exist in folder. It does not follow symlinks, so that a link
// out of the repository is refused when it is read, instead of being skipped.
func existingFiles(folder string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := os.Lstat(filepath.Join(folder, name))
		return err != nil
	})
}
