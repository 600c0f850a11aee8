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

const (
	redacted = "[redacted]"
	// minSecret keeps a short value, like "1" or "git", from being taken out of every word.
	minSecret = 8
)

var (
	urlLogin       = regexp.MustCompile(`://([^\s/]+)@`)
	urlQuery       = regexp.MustCompile(`(://[^\s?]+\?)[^\s"']+`)
	secretVariable = regexp.MustCompile(`(?i)(TOKEN|SECRET|PASSWORD|PASSPHRASE|_PAT|_KEY)$`)
)

// Redact takes credentials out of a message, which may repeat whatever git, gh or a remote has said.
func Redact(ctx context.Context, message string, search Secrets) string {
	message = urlLogin.ReplaceAllLiteralString(message, "://"+redacted+"@")
	message = secrets.Redact(urlQuery.ReplaceAllString(message, "${1}"+redacted))
	if message == "" {
		return ""
	}
	switch held, err := search(context.WithoutCancel(ctx), []byte(message[:min(len(message), maxSearch)])); {
	case err != nil:
		return "the cause is not shown, since it could not be searched for credentials: " + err.Error()
	case held != "":
		return "the cause is not shown, since it holds " + held
	}
	return message
}

// A redactedError has another's kind, but not its text.
type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// redact is [Redact] for an error of this process. It also knows the logins that git and gh were given.
func (w Work) redact(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	text := w.Accepted.Redact(err.Error())
	for _, login := range w.logins(context.WithoutCancel(ctx)) {
		text = strings.ReplaceAll(text, login, redacted)
	}
	return redactedError{Redact(ctx, text, w.Secrets), err}
}

// logins returns the secrets in the environment and in the repositories' configuration, longest first.
func (w Work) logins(ctx context.Context) (logins []string) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); secretVariable.MatchString(name) {
			logins = append(logins, value)
		}
	}
	for _, source := range w.Sources {
		// A repository that cannot be read has given git no login.
		settings, _ := git.Reader(source.Dir).LookUp(ctx, "config", "--get-regexp", `^(remote\..*url|url\..*|http\..*extraheader)$`)
		for setting := range strings.Lines(settings) {
			if words := strings.Fields(setting); len(words) > 1 && strings.HasSuffix(words[0], "extraheader") {
				logins = append(logins, words[len(words)-1])
			} else if match := urlLogin.FindStringSubmatch(setting); match != nil {
				user, password, _ := strings.Cut(match[1], ":")
				logins = append(logins, cmp.Or(password, user))
			}
		}
	}
	slices.SortFunc(logins, func(a, b string) int { return len(b) - len(a) })
	return slices.DeleteFunc(logins, func(login string) bool { return len(login) < minSecret })
}
