package signin

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/server/config"
)

// A renewal is a command with which an agent renews its own sign-in, and calls no model.
type renewal struct {
	command []string
	// since is the oldest version that was seen to do so. An older one may take the arguments for a prompt.
	since version
}

type version [3]int

const versionTimeout = 10 * time.Second

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// checkInstalled fails unless the installed program has the command.
func (r renewal) checkInstalled(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	out, _ := exec.CommandContext(ctx, r.command[0], "--version").Output() // Without a version, it counts as too old.
	var installed version
	_, _ = fmt.Sscanf(string(versionPattern.Find(out)), "%d.%d.%d", &installed[0], &installed[1], &installed[2])
	if slices.Compare(installed[:], r.since[:]) < 0 {
		return fmt.Errorf("that takes %s %d.%d.%d or later on this machine", r.command[0], r.since[0], r.since[1], r.since[2])
	}
	return nil
}

// askRenewal returns the renew command that the user wants for d, or nil. It asks only if d's source is the
// agent's own sign-in, because the command would leave any other as it is.
func askRenewal(ctx context.Context, env *command.Env, d inject.Definition) ([]string, error) {
	p := providers[d.Profile]
	isOwn := slices.ContainsFunc(p.ways, func(w way) bool {
		return d.Source.File != "" && d.Source.File == w.file.find(env) || w.command != nil && slices.Equal(d.Source.Command, w.command)
	})
	if p.renewal.command == nil || !isOwn {
		return nil, nil
	}
	if err := p.renewal.checkInstalled(ctx); err != nil {
		env.Messagef("Sandstile cannot have this sign-in renewed when it expires: %v.", err)
		return nil, nil
	}
	question := fmt.Sprintf("Have `%s` renew this sign-in whenever it expires? That calls no model.", strings.Join(p.renewal.command, " "))
	if agreed, err := env.Confirm(ctx, question); !agreed {
		return nil, err
	}
	return p.renewal.command, nil
}

// CheckExpiry returns a warning if a credential expires within a turn, and nothing renews it. If canAsk is
// set, it first offers to have it renewed.
func CheckExpiry(ctx context.Context, env *command.Env, admin *client.Client, credential api.Credential, turn time.Duration, canAsk bool) (warning string, err error) {
	renew := providers[credential.Profile].renewal.command
	if renew == nil || credential.Renews || credential.Expires.IsZero() || time.Until(credential.Expires) >= turn {
		return "", nil
	}
	if canAsk {
		if added, err := offerRenewal(ctx, env, admin, credential); added || err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("the token of %s expires at %s, within the turn limit; using %s outside the sandbox renews it, and so does `%s` in the credential",
		credential.Name, format.Time(credential.Expires), renew[0], config.FormatRenew(renew)), nil
}

// offerRenewal offers to add a renew command to a credential of the default configuration file, and reports
// whether the server has it then.
func offerRenewal(ctx context.Context, env *command.Env, admin *client.Client, credential api.Credential) (added bool, err error) {
	current, _ := config.Load("") // A file with a mistake has no credentials.
	i := slices.IndexFunc(current.Credentials, func(d inject.Definition) bool {
		return d.Name == credential.Name && d.Source.String() == credential.Source && d.Source.Renew == nil
	})
	if i < 0 || credential.Renews {
		return false, nil
	}
	env.Messagef("The token of %s is good until %s.", credential.Name, format.Time(credential.Expires))
	renew, err := askRenewal(ctx, env, current.Credentials[i])
	if renew == nil {
		return false, err
	}
	undo, err := config.SaveRenew(current.File, credential.Name, renew)
	if err != nil {
		return false, err
	}
	reloaded, err := admin.Reload(ctx)
	if err != nil {
		return false, errors.Join(fmt.Errorf("nothing was saved: %w", err), undo())
	}
	env.Warn(reloaded.Warnings...)
	env.Messagef("Saved that in %s.", current.File)
	return command.SameFile(reloaded.File, current.File), nil
}
