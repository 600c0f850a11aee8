package inject

import (
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/sandstile/sandstile/inject/internal/source"
)

// FindSignIn searches a home directory for a file that holds an agent's real sign-in. It returns the
// file's name, or "" if there is none. It fails if such a file cannot be read or is not valid JSON.
func FindSignIn(home fs.FS) (string, error) {
	files := catalog().SignInFiles
	for _, name := range slices.Sorted(maps.Keys(files)) {
		found, err := source.FileHasSecret(home, name, files[name])
		if err != nil || found {
			return name, err
		}
		// The user may have named the agent's own directory instead of a home directory. Errors are
		// ignored here, because a file with that base name may belong to another program.
		if found, _ := source.FileHasSecret(home, path.Base(name), files[name]); found {
			return path.Base(name), nil
		}
	}
	return "", nil
}

// newParser returns the parser for the content of d's source.
func newParser(d Definition, p *profile) source.Parser {
	tokenPaths := map[string]source.JSONPath{}
	for name, other := range catalog().Profiles {
		tokenPaths[name] = other.SignIn.Token
	}
	// Only the tokens of the built-in profiles are known to have no quotes or spaces.
	return source.Parser{Layout: p.SignIn, TokenPaths: tokenPaths, RejectShellSyntax: d.Profile != ""}
}
