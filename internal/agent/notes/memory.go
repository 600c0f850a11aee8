package notes

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf16"
)

// memoryName returns the note name of a project's memory folder.
func memoryName(project string) string { return path.Join("projects", project, "memory") }

// projectName returns Claude Code's name for a project folder: its path, with a dash for each UTF-16
// code unit that is not an ASCII letter or digit.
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

// sandboxMemoryNames returns the names that a memory has in the sandbox, where its project has a
// different path. It returns none if the project is not in the sandbox.
func sandboxMemoryNames(name string, repositories map[string]string) (names []string) {
	for hostPath, sandboxPath := range repositories {
		resolved, _ := filepath.EvalSymlinks(hostPath)
		for _, folder := range []string{filepath.Clean(hostPath), resolved, mainWorktree(hostPath)} {
			if folder != "" && name == memoryName(projectName(folder)) {
				names = append(names, memoryName(projectName(sandboxPath)))
				break
			}
		}
	}
	return names
}

// mainWorktree returns the main worktree of a linked git worktree, or "" for any other folder. Claude
// Code shares one memory between them.
func mainWorktree(folder string) string {
	// In a linked worktree .git is a file. Otherwise reading it fails, and the result is "".
	content, _ := os.ReadFile(filepath.Join(folder, ".git"))
	gitFolder := strings.TrimSpace(strings.TrimPrefix(string(content), "gitdir:"))
	if !filepath.IsAbs(gitFolder) {
		gitFolder = filepath.Join(folder, gitFolder)
	}
	if main, linked := strings.CutSuffix(filepath.Dir(gitFolder), filepath.FromSlash("/.git/worktrees")); linked {
		return main
	}
	return ""
}
