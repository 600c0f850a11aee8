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
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

const fixFiles = "Keep the file out of the sandbox, or take the token out of it: a sandbox needs only stand-ins."

var (
	// systemFiles are patterns for files outside any home that may hold a token.
	systemFiles = []string{"etc/environment", "etc/profile", "etc/profile.d/*", "etc/bash.bashrc", "etc/gitconfig", "run/secrets/*", "run/secrets/*/*"}

	// pathVariables name files and folders that may hold a token.
	pathVariables = []string{"XDG_CONFIG_HOME", "GH_CONFIG_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "NETRC"}
)

// checkFiles searches the files where tokens are usually kept, in every home, project and mount.
func (v *verifier) checkFiles(context.Context) []finding {
	findings := []finding{okFinding("No real-looking token is in the usual files.")}
	mounts, err := v.files.mounts()
	if err != nil {
		findings = append(findings, cannotInspect("the mounts", err))
	}
	homeVariables := append([]string{"HOME"}, agent.Builtin().HomeVariables()...)
	homes := v.files.uniqueFiles(slices.Concat(v.pathsFromVariables(homeVariables), []string{"/root"}, v.files.glob("/home", "*")))
	searchPaths := slices.Concat(homes, v.pathsFromVariables(pathVariables), v.projectFolders())
	origins := map[string]string{}
	for _, m := range mounts {
		origins[m.name] = m.origin
		// A larger file is probably a program or a data set.
		if m.info.IsDir() || m.info.Size() <= maxFileSize {
			searchPaths = append(searchPaths, m.name)
		}
	}

	searchPaths = slices.DeleteFunc(searchPaths, func(name string) bool { return v.SkipFolder != "" && strings.HasPrefix(name+"/", v.SkipFolder+"/") })
	// Some of the search paths are files themselves.
	names := slices.Clone(searchPaths)
	for _, pattern := range systemFiles {
		names = append(names, v.files.glob("/", pattern)...)
	}
	for _, folder := range v.files.uniqueFiles(searchPaths) {
		for _, pattern := range slices.Concat(credentialFiles(), adminTokenFiles) {
			names = append(names, v.files.glob(folder, pattern)...)
		}
	}
	reported := map[string]bool{}
	for _, name := range v.files.uniqueFiles(names) {
		if f, found := v.searchFile(name, origins[name]); found {
			findings = append(findings, f)
			reported[name] = true
		}
	}
	for _, home := range homes {
		name, err := inject.FindSignIn(folderFS{v.files, home})
		switch file := path.Join(home, name); {
		case name == "" || reported[file]:
		case err != nil:
			findings = append(findings, unknownFinding("Mend it or remove it.", "%s cannot be read as JSON, and may hold a real sign-in.", file))
		default:
			findings = append(findings, openFinding(fixFiles, "%s holds an agent's real sign-in.", file))
		}
	}
	return findings
}

// pathsFromVariables returns the values of the variables that are set, as absolute paths.
func (v *verifier) pathsFromVariables(variables []string) (names []string) {
	for _, variable := range variables {
		if name := v.getenv(variable); path.IsAbs(name) {
			names = append(names, path.Clean(name))
		} else if name != "" {
			names = append(names, path.Join("/", v.workdir, name))
		}
	}
	return names
}

// projectFolders returns the working folder, its parents, and the usual places for a checkout.
func (v *verifier) projectFolders() (folders []string) {
	for folder := path.Join("/", v.workdir); folder != "/"; folder = path.Dir(folder) {
		folders = append(folders, folder)
	}
	return slices.Concat(folders, []string{"/", "/workspace"}, v.files.glob("/workspaces", "*"), v.files.glob("/repos", "*"))
}

// searchFile looks for a token in one file. If the file is a mount, origin is its path on the host.
func (v *verifier) searchFile(name, origin string) (f finding, found bool) {
	if isTemplate(name) {
		return finding{}, false
	}
	content, err := v.files.readFile(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return finding{}, false
	case err != nil:
		return unknownFinding("Remove it, or make it small and readable.", "Cannot search %s: %v.", name, withoutPath(err)), true
	case (IsAdminTokenFile(name) || IsAdminTokenFile(origin)) && len(content) > 0:
		return openFinding("Mount neither the state folder nor the admin token.", "%s holds %s.", name, secrets.AdminToken), true
	}
	kind := secrets.FindToken(string(content))
	return openFinding(fixFiles, "%s holds %s.", name, kind), kind != secrets.NoToken
}

// A folderFS presents one folder as an [fs.ReadFileFS], with the limits of [fileSystem.readFile]. It
// does not support Open.
type folderFS struct {
	files  fileSystem
	folder string
}

func (f folderFS) ReadFile(name string) ([]byte, error) {
	return f.files.readFile(path.Join(f.folder, name))
}

func (folderFS) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }
