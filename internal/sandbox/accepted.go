package sandbox

import (
	"encoding/json"
	"fmt"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// AcceptedSecrets returns those that the user has let into any of the session's sandboxes, as its recipe has them.
func (p Plan) AcceptedSecrets() (*secrets.Set, error) {
	var recipe struct {
		Accepted []secrets.Digest `json:"accepted"`
	}
	if len(p.Recipe) > 0 {
		if err := json.Unmarshal(p.Recipe, &recipe); err != nil {
			return nil, fmt.Errorf("what the session was started with cannot be read: %w", err)
		}
	}
	return secrets.NewSet(recipe.Accepted), nil
}
