package launch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

// A Suspect is what looks like a secret, among the user's things that would go into a sandbox.
type Suspect struct {
	Place string // like ".env:3" or "--env NAME"
	secrets.Match
}

func (s Suspect) String() string {
	if s.Masked == "" {
		return fmt.Sprintf("%s looks like %s", s.Place, s.Kind)
	}
	return fmt.Sprintf("%s holds what looks like %s (%s)", s.Place, s.Kind, s.Masked)
}

// Credentials returns words for a real one that text holds, or "".
type Credentials func(ctx context.Context, text []byte) (string, error)

// FindSuspects searches what would be copied, and leaves out what the recipe has accepted. It fails
// if it finds a real credential. A resume has its repositories from the kept changes, which the
// agent has written, so those are not searched.
func (s *Sandbox) FindSuspects(ctx context.Context, credentials Credentials) ([]Suspect, error) {
	f := &finder{credentials: credentials, accepted: s.Recipe.Accepted, named: map[string]bool{}}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(s.Variables)) {
		errs = append(errs, f.searchText(ctx, "--env "+name, name+"="+s.Variables[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Notes)) {
		content := s.Notes[name].Content
		errs = append(errs, f.search(ctx, "the note ~/", name, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))))
	}
	for _, service := range s.Recipe.Services.Services {
		errs = append(errs, f.searchService(ctx, service))
	}
	for _, source := range s.Plan.Repositories {
		prefix := ""
		if len(s.Plan.Repositories) > 1 {
			prefix = source.Name + "/"
		}
		errs = append(errs, f.searchSource(ctx, source, prefix, s))
	}
	return f.suspects, cmp.Or(errs...)
}

type finder struct {
	credentials Credentials
	accepted    []secrets.Digest
	named       map[string]bool // the files that --copy or a service names outright
	suspects    []Suspect
}

func (f *finder) searchService(ctx context.Context, service compose.Service) error {
	whose := "the service " + service.Name + "'s "
	errs := []error{f.searchText(ctx, whose+"command", strings.Join(slices.Concat(service.Entrypoint, service.Command), " "))}
	for _, name := range slices.Sorted(maps.Keys(service.Env)) {
		errs = append(errs, f.searchText(ctx, whose+name, name+"="+service.Env[name]))
	}
	for _, each := range service.Copies {
		errs = append(errs, f.searchText(ctx, whose+each.Target, string(each.Content)))
	}
	return cmp.Or(errs...)
}

// searchSource searches the usual files of a repository, such as .env, and each ignored file that
// --copy or a service brings along.
func (f *finder) searchSource(ctx context.Context, source repo.Source, prefix string, s *Sandbox) error {
	root, err := os.OpenRoot(source.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	listed, err := listFiles(ctx, source.Dir)
	if err != nil {
		return err
	}
	wanted := map[string]string{} // with what brings each in
	bring := func(by, top string) error {
		if info, err := root.Lstat(top); err != nil || info.Mode().Type() == fs.ModeSymlink { // a link is copied as one
			return skipMissing(err)
		}
		f.named[top] = true
		return fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || entry.Name() == ".git" && entry.IsDir():
				return skipMissing(cmp.Or(err, fs.SkipDir))
			case entry.Type().IsRegular() && (!listed[name] || name == top || isUsual(name)):
				wanted[name] = by
			}
			return nil
		})
	}
	for _, service := range s.Recipe.Services.Services {
		for _, each := range service.Copies {
			if each.Source != "" && source.Dir == s.Recipe.ServicesFrom {
				err = cmp.Or(err, bring("the service "+service.Name+"'s ", each.Source))
			}
		}
	}
	for _, name := range source.Extra {
		err = cmp.Or(err, bring("--copy ", name))
	}
	if !s.Resumed && source.Fix != nil {
		err = cmp.Or(err, f.searchCommit(ctx, source, prefix))
	}
	for name := range listed {
		if !s.Resumed && source.Fix == nil && isUsual(name) {
			wanted[name] = ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		err = cmp.Or(err, f.searchFile(ctx, root, wanted[name]+prefix, name))
	}
	return err
}

func skipMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func isUsual(name string) bool {
	return verify.IsUsualFile(name) || verify.IsAdminToken(name) || strings.HasSuffix("/"+name, "/.aws/credentials") ||
		slices.Contains([]string{".pypirc", ".yarnrc.yml"}, path.Base(name))
}

// listFiles returns those that git does not ignore, in submodules and nested repositories too.
func listFiles(ctx context.Context, dir string) (map[string]bool, error) {
	g := git.Reader(dir).With("GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir))
	tracked, errTracked := g.List(ctx, "ls-files", "-z", "--stage")
	untracked, errUntracked := g.List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err := cmp.Or(errTracked, errUntracked); err != nil {
		return nil, err
	}
	listed := map[string]bool{}
	for i, name := range slices.Concat(tracked, untracked) {
		isNested := strings.HasSuffix(name, "/")
		if i < len(tracked) {
			isNested = strings.HasPrefix(name, string(git.Submodule))
			_, name, _ = strings.Cut(name, "\t")
		}
		if !isNested {
			listed[name] = true
			continue
		}
		folder := filepath.Join(dir, filepath.FromSlash(name))
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err != nil { // it is not checked out
			continue
		}
		inner, err := listFiles(ctx, folder)
		if err != nil {
			return nil, err
		}
		for each := range inner {
			listed[path.Join(name, each)] = true
		}
	}
	return listed, nil
}

// searchCommit is for a sandbox that starts from a fetched branch.
func (f *finder) searchCommit(ctx context.Context, source repo.Source, prefix string) error {
	g := git.Reader(source.Dir)
	records, err := g.List(ctx, "ls-tree", "-z", "-r", source.Fix.Head)
	for _, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(head); err == nil && fields[1] == "blob" && isUsual(name) {
			var content string
			if content, err = g.Text(ctx, nil, "cat-file", "blob", fields[2]); err == nil {
				err = f.search(ctx, prefix, name, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
			}
		}
	}
	return err
}

func (f *finder) searchFile(ctx context.Context, root *os.Root, prefix, name string) error {
	// What cannot be found, or is a link, is not copied as a file either.
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return f.search(ctx, prefix, name, io.NewSectionReader(file, 0, info.Size()))
}

// search asks about real credentials only where one is likely, since --copy can name a great many files.
func (f *finder) search(ctx context.Context, prefix, name string, content *io.SectionReader) error {
	place, likely := prefix+name, isUsual(name) || f.named[name]
	addWhole := func(m secrets.Match) (err error) {
		m.Digest, err = secrets.DigestOfFile(io.NewSectionReader(content, 0, content.Size()))
		f.add(place, m)
		return err
	}
	if verify.IsAdminToken(name) && content.Size() > 0 {
		if err := addWhole(secrets.Match{Kind: secrets.Admin}); err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
	}
	for m, err := range secrets.Search(ctx, name, content, secrets.KnownKinds) {
		if err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
		if likely = true; m.Line > 0 {
			f.add(fmt.Sprint(place, ":", m.Line), m)
		} else if err := addWhole(m); err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
	}
	if !likely {
		return nil
	}
	return f.refuseCredentials(ctx, place, content)
}

func (f *finder) searchText(ctx context.Context, place, text string) error {
	for m, err := range secrets.Search(ctx, "", strings.NewReader(text), secrets.KnownKinds) {
		if err != nil {
			return err
		}
		f.add(place, m)
	}
	return f.refuseCredentials(ctx, place, io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
}

func (f *finder) add(place string, m secrets.Match) {
	if !slices.Contains(f.accepted, m.Digest) {
		f.suspects = append(f.suspects, Suspect{secrets.Redact(place), m})
	}
}

func (f *finder) refuseCredentials(ctx context.Context, place string, content *io.SectionReader) error {
	// A piece fits in a call of the admin API, and the overlap is longer than any credential.
	const piece, overlap = 512 << 10, 32 << 10
	for start := int64(0); start < content.Size(); start += piece - overlap {
		text, err := io.ReadAll(io.NewSectionReader(content, start, piece))
		if err != nil {
			return err
		}
		switch held, err := f.credentials(ctx, text); {
		case err != nil:
			return err
		case held != "":
			return fmt.Errorf("%s holds %s, which a sandbox must not have", secrets.Redact(place), held)
		}
	}
	return nil
}
