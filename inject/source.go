package inject

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sandstile/sandstile/inject/internal/source"
)

// A Source says where a real credential is read from. Exactly one of Env, File and Command must be
// set. The source holds either the bare value, or the JSON in which the profile's agent keeps its
// sign-in. White space around the content, such as a final line break, is ignored.
//
// For claude-vertex it may also hold a service account's key or a user's application default credentials,
// with which tokens are then fetched. For claude-bedrock all three may be left out, and requests are then
// signed with the keys that the AWS SDK finds.
//
// A file is read again when it has changed. A command runs again after Refresh, and when its token
// has expired. Both are also read again after the credential's host has answered 401.
type Source struct {
	// Env is the name of an environment variable.
	Env string
	// File is the path of a file.
	File string
	// Command is a program that prints the credential, followed by its arguments. It runs without a shell.
	Command []string
	// Refresh is how long a command's result is used. Zero means five minutes.
	Refresh time.Duration
	// Renew, if set, is a program with its arguments that makes an agent renew its own sign-in. It runs
	// shortly before the token expires. Requests wait for it, and then the source is read again.
	Renew []string
	// AWSProfile, if set, names the profile in AWS's configuration whose keys sign the requests.
	AWSProfile string
}

// String describes the source. It leaves out a command's arguments, which may be secret, and it
// shortens a variable name that could be a token pasted by mistake.
func (s Source) String() string { return source.Config(s).String() }

func (s Source) validate(p *profile) error {
	given := 0
	for _, isSet := range []bool{s.Env != "", s.File != "", len(s.Command) > 0} {
		if isSet {
			given++
		}
	}
	if s.AWSProfile != "" && !p.signs(s) {
		return errors.New("aws_profile is only for the profile claude-bedrock with no env, file or command, which then signs with that profile's keys")
	}
	if strings.ContainsFunc(s.AWSProfile, unicode.IsControl) {
		return errors.New("aws_profile must be one line of text")
	}
	if given != 1 && !p.signs(s) {
		return errors.New("give exactly one of env, file and command")
	}
	if s.Refresh < 0 || s.Refresh > 0 && len(s.Command) == 0 {
		return errors.New("refresh is a time above zero, and only for a command: a file is read again when it changes")
	}
	if len(s.Renew) > 0 && (s.Env != "" || len(p.SignIn.Expires) == 0) {
		return errors.New("renew is only for a sign-in that says when it expires, from a file or a command")
	}
	if s.Env != "" && !validVariableName.MatchString(s.Env) {
		return errors.New("env takes the name of a variable, not its value")
	}
	return nil
}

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
	parser := source.Parser{Layout: p.SignIn, TokenPaths: tokenPaths, RejectShellSyntax: d.Profile != "", User: p.BasicUser}
	p.addCloud(&parser, d)
	return parser
}
