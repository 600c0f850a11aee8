package patch

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

var (
	urlUserInfo        = regexp.MustCompile(`://([^\s/]+)@`)
	urlQuery           = regexp.MustCompile(`(://[^\s?]+\?)[^\s"']+`)
	secretVariableName = regexp.MustCompile(`(?i)(TOKEN|SECRET|PASSWORD|PASSPHRASE|_PAT|_KEY)$`)
)

// Redact removes credentials from a message, which may quote anything that git, gh or a remote has printed. If
// find recognises a real credential in what is left, or fails, Redact replaces the whole message.
func Redact(ctx context.Context, message string, find secrets.CredentialFinder) string {
	message = urlUserInfo.ReplaceAllLiteralString(message, "://"+secrets.Redacted+"@")
	message = urlQuery.ReplaceAllString(message, "${1}"+secrets.Redacted)
	message = secrets.Redact(message)
	// The message is often about a cancelled call, and must be searched all the same.
	switch found, err := find.Search(context.WithoutCancel(ctx), strings.NewReader(message)); {
	case err != nil:
		return "the cause is not shown, since it could not be searched for credentials: " + err.Error()
	case found != "":
		return "the cause is not shown, since it holds " + found
	}
	return message
}

// A redactedError wraps another error, but has a different text.
type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// redactError applies [Redact] to an error, which may be nil. It also removes the accepted secrets, and the
// secrets that this process has passed to git and gh.
func (w Work) redactError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	text := w.Accepted.Redact(err.Error())
	for _, secret := range w.localSecrets(context.WithoutCancel(ctx)) {
		text = strings.ReplaceAll(text, secret, secrets.Redacted)
	}
	return redactedError{Redact(ctx, text, w.FindCredential), err}
}

// minSecretLength keeps a short value, such as "1" or "git", from being redacted in every word that contains it.
const minSecretLength = 8

// localSecrets returns the secrets in the environment and in the repositories' git configuration, longest first.
func (w Work) localSecrets(ctx context.Context) []string {
	var values []string
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); secretVariableName.MatchString(name) {
			values = append(values, value)
		}
	}
	for _, source := range w.Sources {
		// If the configuration cannot be read, git cannot have used a secret from it either.
		settings, _ := git.ReadOnly(source.Dir).Lookup(ctx, "config", "--get-regexp", `^(remote\..*url|url\..*|http\..*extraheader)$`)
		for setting := range strings.Lines(settings) {
			if words := strings.Fields(setting); len(words) > 1 && strings.HasSuffix(words[0], "extraheader") {
				values = append(values, words[len(words)-1])
			} else if match := urlUserInfo.FindStringSubmatch(setting); match != nil {
				user, password, _ := strings.Cut(match[1], ":")
				values = append(values, cmp.Or(password, user))
			}
		}
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	return slices.DeleteFunc(values, func(value string) bool { return len(value) < minSecretLength })
}

// redactFindings removes the secrets that the report's findings may quote from a file's name or content.
// It also adds the excluded files to the report, redacted likewise.
func (r *repoProposal) redactFindings() {
	accepted := r.session.Accepted
	for _, findings := range [][]Finding{r.Refused, r.Sensitive, r.Undone} {
		for i := range findings {
			f := &findings[i]
			if r.withheld[f.Path] {
				f.Path = secrets.Redact(f.Path)
			}
			f.Path, f.Why = accepted.Redact(f.Path), accepted.Redact(f.Why)
		}
	}
	for _, name := range r.excludedPaths {
		r.Excluded = append(r.Excluded, accepted.Redact(secrets.Redact(name)))
	}
}
