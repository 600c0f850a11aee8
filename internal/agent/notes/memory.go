package notes

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf16"
)

func memoryName(project string) string { return path.Join("projects", project, "memory") }

// projectName is Claude Code's name for a folder: a dash for each UTF-16 unit
// that is no ASCII letter or digit.
func projectName(folder string) string {
	var name []byte
	for _, unit := range utf16.Encode([]rune(folder)) {
		if '0' <= unit && unit <= '9' || 'a' <= unit && unit <= 'z' || 'A' <= unit && unit <= 'Z' {
			name = append(name, byte(unit))
		} else {
			name = append(name, '-')
		}
	}
	return string(name)
}

// memoriesInSandbox returns the names that a memory has in the sandbox, where its
// project has another path. There are none if the project is not there.
func memoriesInSandbox(name string, repositories map[string]string) (names []string) {
	for host, inside := range repositories {
		resolved, _ := filepath.EvalSymlinks(host)
		for _, folder := range []string{filepath.Clean(host), resolved, mainWorktree(host)} {
			if folder != "" && name == memoryName(projectName(folder)) {
				names = append(names, memoryName(projectName(inside)))
				break
			}
		}
	}
	return names
}

// mainWorktree returns the folder whose memory a linked worktree shares, or "".
func mainWorktree(folder string) string {
	content, _ := os.ReadFile(filepath.Join(folder, ".git")) // a folder, unless it is linked
	gitFolder := strings.TrimSpace(strings.TrimPrefix(string(content), "gitdir:"))
	if !filepath.IsAbs(gitFolder) {
		gitFolder = filepath.Join(folder, gitFolder)
	}
	main, linked := strings.CutSuffix(filepath.Dir(gitFolder), filepath.FromSlash("/.git/worktrees"))
	if !linked {
		return ""
	}
	return main
}
