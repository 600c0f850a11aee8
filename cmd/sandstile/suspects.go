package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

// askAboutSecrets runs before anything is copied. A yes is kept with the session, for its resumes.
func (r *runner) askAboutSecrets(ctx context.Context) error {
	suspects, err := r.FindSuspects(ctx, r.Serve.SecretIn)
	if err != nil || len(suspects) == 0 {
		return err
	}
	if !r.acceptSecrets {
		say("The agent could read these:")
		for _, line := range firstOf(each(suspects, launch.Suspect.String)) {
			say("  %s", line)
		}
		agreed := false
		if r.mayAsk {
			if agreed, err = confirm("Let them into the sandbox?"); err != nil {
				return err
			}
		}
		if !agreed {
			return errors.New("nothing was copied, since that needs your yes: take the secrets out, or give --accept-secrets")
		}
	}
	for _, suspect := range suspects {
		r.Recipe.Accepted = append(r.Recipe.Accepted, suspect.Digest)
	}
	r.Plan.Recipe, err = json.Marshal(r.Recipe)
	return err
}
