//go:build linux

package verify

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

const fixFiles = "Keep the file out of the sandbox, or take the token out of it: a sandbox needs only stand-ins."

var (
	systemFiles = []string{"etc/environment", "etc/profile", "etc/profile.d/*", "etc/bash.bashrc", "etc/gitconfig", "run/secrets/*", "run/secrets/*/*"}

	homeVariables = []string{"HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"}
	pathVariables = []string{"XDG_CONFIG_HOME", "GH_CONFIG_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "NETRC"}
)

func (s *sandbox) checkFiles(context.Context) []finding {
	findings := []finding{closed("No real-looking token is in the usual files.")}
	mounts, err := s.disk.mounts()
	if err != nil {
		findings = append(findings, unseen("the mounts", err))
	}
	homes := s.disk.distinctFiles(slices.Concat(s.namedBy(homeVariables), []string{"/root"}, s.disk.glob("/home", "*")))
	places := slices.Concat(homes, s.namedBy(pathVariables), s.projects())
	origins := map[string]string{}
	for _, m := range mounts {
		origins[m.name] = m.origin
		if m.info.IsDir() || m.info.Size() <= maxFileSize { // a larger file is a program, or data
			places = append(places, m.name)
		}
	}

	places = slices.DeleteFunc(places, func(name string) bool { return s.Searched != "" && strings.HasPrefix(name+"/", s.Searched+"/") })
	names := slices.Clone(places) // some are files themselves
	for _, pattern := range systemFiles {
		names = append(names, s.disk.glob("/", pattern)...)
	}
	for _, folder := range s.disk.distinctFiles(places) {
		for _, pattern := range slices.Concat(folderFiles, adminTokenFiles) {
			names = append(names, s.disk.glob(folder, pattern)...)
		}
	}
	reported := map[string]bool{}
	for _, name := range s.disk.distinctFiles(names) {
		if f, found := s.searchFile(name, origins[name]); found {
			findings, reported[name] = append(findings, f), true
		}
	}
	for _, home := range homes {
		name, err := inject.FindSignIn(folderFS{s.disk, home})
		switch file := path.Join(home, name); {
		case name == "" || reported[file]:
		case err != nil:
			findings = append(findings, unknown("Mend it or remove it.", "%s cannot be read as JSON, and may hold a real sign-in.", file))
		default:
			findings = append(findings, open(fixFiles, "%s holds an agent's real sign-in.", file))
		}
	}
	return findings
}

func (s *sandbox) namedBy(variables []string) (names []string) {
	for _, variable := range variables {
		if name := s.getenv(variable); path.IsAbs(name) {
			names = append(names, path.Clean(name))
		} else if name != "" {
			names = append(names, path.Join("/", s.workdir, name))
		}
	}
	return names
}

// projects returns the working folder, those above it, and the usual places of a checkout.
func (s *sandbox) projects() (folders []string) {
	for folder := path.Join("/", s.workdir); folder != "/"; folder = path.Dir(folder) {
		folders = append(folders, folder)
	}
	return slices.Concat(folders, []string{"/", "/workspace"}, s.disk.glob("/workspaces", "*"), s.disk.glob("/repos", "*"))
}

// searchFile takes the origin of a file that is mounted.
func (s *sandbox) searchFile(name, origin string) (f finding, found bool) {
	if isTemplate(name) {
		return finding{}, false
	}
	content, err := s.disk.read(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return finding{}, false
	case err != nil:
		return unknown("Remove it, or make it small and readable.", "Cannot search %s: %v.", name, reasonOf(err)), true
	case (IsAdminToken(name) || IsAdminToken(origin)) && len(content) > 0:
		return open("Mount neither the state folder nor the admin token.", "%s holds %s.", name, secrets.Admin), true
	}
	kind := secrets.In(string(content))
	return open(fixFiles, "%s holds %s.", name, kind), kind != secrets.None
}

// A folderFS has whole files to be read, within the limits of [disk.read].
type folderFS struct {
	disk   disk
	folder string
}

func (f folderFS) ReadFile(name string) ([]byte, error) {
	return f.disk.read(path.Join(f.folder, name))
}

func (folderFS) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }
