package compose

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// These are the names that Compose looks for when it is given no file, each list in its order of preference.
var (
	defaultNames  = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	overrideNames = []string{"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"}
)

// withOverride adds the override file that `docker compose up` would merge in the first file's
// folder, if the first file is the only one and is the one that Compose would find there. The
// notices say what becomes of each override file in that folder that the user did not name.
func withOverride(files []string) (_, notices []string) {
	folder, first := filepath.Split(files[0])
	found := present(folder, defaultNames)
	mayAdd := len(files) == 1 && len(found) > 0 && found[0] == first
	for _, name := range present(folder, overrideNames) {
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

// present follows no link, so that one which leads outside the repository is refused when it is read.
func present(folder string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := os.Lstat(filepath.Join(folder, name))
		return err != nil
	})
}
