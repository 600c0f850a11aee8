package runcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/server/state"
)

// checkServerSecrets fails if the admin token's file or a credential's file is in one of the
// repositories. It goes by their paths, because not all of them look like a secret.
func (r *runner) checkServerSecrets(ctx context.Context) error {
	serving, err := r.stateFolder.RunningServer()
	if err != nil {
		return err
	}
	credentials, err := r.Serve.Credentials(ctx)
	if err != nil {
		return err
	}
	if err := r.checkOutsideRepositories("the admin token", serving.TokenFile); err != nil {
		return err
	}
	for _, credential := range credentials {
		if credential.File == "" {
			continue
		}
		if err := r.checkOutsideRepositories("the credential "+credential.Name, credential.File); err != nil {
			return err
		}
	}
	return nil
}

// checkOutsideRepositories fails if path and a repository overlap. It does so even if git ignores
// the path, because --copy or a service's mount could still bring it into the sandbox.
func (r *runner) checkOutsideRepositories(description, path string) error {
	for _, source := range r.Plan.Repositories {
		if state.PathsOverlap(source.Dir, path) {
			return fmt.Errorf("%s (%s) and the repository %s overlap, so the sandbox could get at it: keep them apart", description, path, source.Dir)
		}
	}
	return nil
}

// confirmSecrets searches for secrets before anything is copied, and needs the user's consent for
// any that it finds. That consent is stored in the recipe, so that a resume does not ask again.
func (r *runner) confirmSecrets(ctx context.Context) error {
	findings, err := r.FindSecrets(ctx, r.Serve.FindSecret)
	if err != nil || len(findings) == 0 {
		return err
	}
	if !r.flags.acceptSecrets {
		r.env.MessageList("The agent could read these:", format.TruncateList(format.Each(findings, launch.SecretFinding.String)))
		const refusal = "nothing was copied, since that needs your yes: take the secrets out, or give --accept-secrets"
		if !r.canAsk {
			return errors.New(refusal)
		}
		if err := r.env.RequireYes(ctx, "Let them into the sandbox?", refusal); err != nil {
			return err
		}
	}
	for _, finding := range findings {
		r.Recipe.Accepted = append(r.Recipe.Accepted, finding.Digest)
	}
	return nil
}
