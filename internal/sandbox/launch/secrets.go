package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
	"github.com/sandstile/sandstile/internal/sandbox/verify"
)

// A SecretFinding is something that looks like a secret and would go into the sandbox.
type SecretFinding struct {
	// Place says where it was found, like ".env:3" or "--env NAME".
	Place string
	secrets.Match
}

// String describes the finding to the user, without the secret itself.
func (f SecretFinding) String() string {
	if f.Masked == "" {
		return fmt.Sprintf("%s looks like %s", f.Place, f.Kind)
	}
	return fmt.Sprintf("%s holds what looks like %s (%s)", f.Place, f.Kind, f.Masked)
}

// FindSecrets searches what would be copied into the sandbox, and returns the secrets that the
// user has not accepted yet. It fails if it finds a real credential, which cannot be accepted.
//
// A resumed sandbox gets its repositories from the stored changes. The agent has seen those
// already, so they are not searched.
func (l *Launcher) FindSecrets(ctx context.Context, findCredential secrets.CredentialFinder) ([]SecretFinding, error) {
	s := &secretScanner{findCredential: findCredential, accepted: l.Recipe.Accepted, namedFiles: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(l.Variables)) {
		if err := s.scanText(ctx, "--env "+name, name+"="+l.Variables[name]); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Notes)) {
		if err := s.scanContent(ctx, "the note ~/", name, stringSection(string(l.Notes[name].Content))); err != nil {
			return nil, err
		}
	}
	for _, service := range l.Recipe.Services.Services {
		if err := scanService(ctx, s, service); err != nil {
			return nil, err
		}
	}
	for _, source := range l.Plan.Repositories {
		if err := l.scanRepository(ctx, s, source); err != nil {
			return nil, err
		}
	}
	return s.findings, nil
}

// servicePrefix begins the place of a finding that belongs to a service.
func servicePrefix(service compose.Service) string { return "the service " + service.Name + "'s " }

// scanService scans what the Compose file itself says about a service.
func scanService(ctx context.Context, s *secretScanner, service compose.Service) error {
	prefix := servicePrefix(service)
	command := strings.Join(slices.Concat(service.Entrypoint, service.Command), " ")
	if err := s.scanText(ctx, prefix+"command", command); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(service.Env)) {
		if err := s.scanText(ctx, prefix+name, name+"="+service.Env[name]); err != nil {
			return err
		}
	}
	for _, file := range service.Copies {
		if err := s.scanText(ctx, prefix+file.Target, string(file.Content)); err != nil {
			return err
		}
	}
	return nil
}

// An extraPath is a file or folder of a repository that is copied even if git ignores it.
type extraPath struct {
	name   string
	prefix string // says what asked for the copy, in the place of a finding
}

// extraPaths returns the paths in a repository that a service or --copy names.
func (l *Launcher) extraPaths(source repo.Source) []extraPath {
	var paths []extraPath
	for _, service := range l.Recipe.Services.Services {
		for _, file := range service.Copies {
			if file.Source != "" && source.Dir == l.Recipe.ServicesFrom {
				paths = append(paths, extraPath{file.Source, servicePrefix(service)})
			}
		}
	}
	for _, name := range source.Extra {
		paths = append(paths, extraPath{name, "--copy "})
	}
	return paths
}

// scanRepository scans the files of a repository that often hold secrets, such as .env, and
// every ignored file that --copy or a service brings along.
func (l *Launcher) scanRepository(ctx context.Context, s *secretScanner, source repo.Source) error {
	root, err := os.OpenRoot(source.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	unignored, err := unignoredFiles(ctx, source.Dir)
	if err != nil {
		return err
	}
	repoPrefix := ""
	if len(l.Plan.Repositories) > 1 {
		repoPrefix = source.Name + "/"
	}

	toScan := map[string]string{} // from a file's name to the prefix of its findings' places
	for _, extra := range l.extraPaths(source) {
		files, err := regularFiles(root, extra.name)
		if err != nil {
			return err
		}
		for _, name := range files {
			if name == extra.name {
				s.namedFiles[name] = true
			}
			if name == extra.name || !unignored[name] || oftenHoldsSecrets(name) {
				toScan[name] = extra.prefix + repoPrefix
			}
		}
	}
	switch {
	case l.Resumed:
		// The repository comes from the stored changes.
	case source.Fix != nil:
		// The sandbox starts from a fetched branch instead of the work tree.
		if err := scanCommit(ctx, s, source.Dir, source.Fix.Head, repoPrefix); err != nil {
			return err
		}
	default:
		for name := range unignored {
			if oftenHoldsSecrets(name) {
				toScan[name] = repoPrefix
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(toScan)) {
		if err := s.scanFile(ctx, root, toScan[name], name); err != nil {
			return err
		}
	}
	return nil
}

// scanCommit scans those of a commit's files that often hold secrets.
func scanCommit(ctx context.Context, s *secretScanner, dir, commit, prefix string) error {
	g := git.ReadOnly(dir)
	entries, err := g.OutputRecords(ctx, "ls-tree", "-z", "-r", commit)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		object, name, _ := strings.Cut(entry, "\t")
		fields := strings.Fields(object) // mode, type and id
		if fields[1] != "blob" || !oftenHoldsSecrets(name) {
			continue
		}
		content, err := g.Output(ctx, nil, "cat-file", "blob", fields[2])
		if err != nil {
			return err
		}
		if err := s.scanContent(ctx, prefix, name, stringSection(content)); err != nil {
			return err
		}
	}
	return nil
}

// oftenHoldsSecrets reports whether a file's slash path is one where people keep secrets.
func oftenHoldsSecrets(name string) bool {
	return verify.IsCredentialFile(name) || verify.IsAdminTokenFile(name) || strings.HasSuffix("/"+name, "/.aws/credentials") ||
		slices.Contains([]string{".pypirc", ".yarnrc.yml"}, path.Base(name))
}

// regularFiles returns the regular files at or under top, except for those in a .git folder. It
// returns none if top is missing, or if it is a symbolic link, which is copied as a link.
func regularFiles(root *os.Root, top string) ([]string, error) {
	info, err := root.Lstat(top)
	if err != nil || info.Mode().Type() == fs.ModeSymlink {
		return nil, ignoreNotExist(err)
	}
	var files []string
	err = fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return ignoreNotExist(err)
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.Type().IsRegular():
			files = append(files, name)
		}
		return nil
	})
	return files, err
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// unignoredFiles returns the files that git does not ignore, including those in submodules and
// nested repositories.
func unignoredFiles(ctx context.Context, dir string) (map[string]bool, error) {
	g := git.ReadOnly(dir).WithEnv("GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir))
	tracked, err := g.OutputRecords(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	untracked, err := g.OutputRecords(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}

	files := map[string]bool{}
	var nested []string
	for _, entry := range tracked {
		_, name, _ := strings.Cut(entry, "\t")
		if strings.HasPrefix(entry, string(git.Submodule)) {
			nested = append(nested, name)
		} else {
			files[name] = true
		}
	}
	for _, name := range untracked {
		if strings.HasSuffix(name, "/") {
			nested = append(nested, name)
		} else {
			files[name] = true
		}
	}

	for _, name := range nested {
		folder := filepath.Join(dir, filepath.FromSlash(name))
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err != nil {
			continue // The submodule is not checked out.
		}
		inner, err := unignoredFiles(ctx, folder)
		if err != nil {
			return nil, err
		}
		for file := range inner {
			files[path.Join(name, file)] = true
		}
	}
	return files, nil
}
