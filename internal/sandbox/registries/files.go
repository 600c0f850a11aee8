package registries

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// These limit the search for lock files.
const (
	maxDepth            = 3
	maxFolders          = 2000
	maxEntriesPerFolder = 5000
)

// skippedFolders hold other people's code or build output. Hidden folders are skipped too.
var skippedFolders = []string{"node_modules", "bower_components", "vendor", "third_party", "venv", "site-packages", "target", "build", "dist", "testdata", "fixtures"}

// findLockFiles returns the slash paths of the files that belong to an ecosystem, breadth first. It
// follows no link to a folder.
func findLockFiles(repository string) (files []string) {
	folders := []string{"."}
	for i := 0; i < len(folders); i++ { // The slice grows during the loop.
		for _, entry := range readFolder(filepath.Join(repository, folders[i])) {
			name := path.Join(folders[i], entry.Name())
			skipped := strings.HasPrefix(entry.Name(), ".") || slices.Contains(skippedFolders, entry.Name())
			switch {
			case !entry.IsDir() && ecosystemOf(name) != nil:
				files = append(files, name)
			case entry.IsDir() && !skipped && strings.Count(name, "/") < maxDepth && len(folders) < maxFolders:
				folders = append(folders, name)
			}
		}
	}
	return files
}

// readFolder returns up to maxEntriesPerFolder entries, sorted by name. It ignores errors.
func readFolder(folder string) []fs.DirEntry {
	file, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(maxEntriesPerFolder)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// readWholeLines returns up to limit bytes of a file. It drops a line that the limit cuts, because
// half a URL names another host. It reads only a regular file, because a link could lead to a
// device or to one of the user's own files.
func readWholeLines(name string, limit int) []byte {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, int64(limit)))
	if len(text) == limit {
		return text[:bytes.LastIndexByte(text, '\n')+1]
	}
	return text
}
