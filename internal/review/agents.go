package review

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A reviewer is an agent for which there is a proof that it can only read.
type reviewer struct {
	setUp func(context.Context, Options) (Setup, error)
	// profiles are those whose provider a trial can play.
	profiles []string
}

var reviewers = map[string]reviewer{
	"claude": {setUpClaude, []string{"claude-api-key", "claude-oauth", "claude-gateway"}},
	"codex":  {setUpCodex, []string{"codex-api-key", "codex-chatgpt"}},
}

// Agents returns the names of the agents that can review.
func Agents() []string { return slices.Sorted(maps.Keys(reviewers)) }

// CheckAgent fails unless the named agent can review.
func CheckAgent(name string) error {
	if _, ok := reviewers[name]; !ok {
		return fmt.Errorf("%.80q cannot review: only for %s can Sandstile prove that the agent does nothing but read", name, strings.Join(Agents(), " and "))
	}
	return nil
}

// CheckProfile fails unless one of [Agents] can review with a credential of the given profile.
func CheckProfile(agent, profile string) error {
	if proven := reviewers[agent].profiles; !slices.Contains(proven, profile) {
		return fmt.Errorf("with the profile %s, Sandstile cannot prove that %s only reads: a review needs a credential with one of %s", profile, agent, strings.Join(proven, ", "))
	}
	return nil
}

// New returns the setup for a review by the named agent.
func New(ctx context.Context, agent string, options Options) (Setup, error) {
	if err := CheckAgent(agent); err != nil {
		return Setup{}, err
	}
	return reviewers[agent].setUp(ctx, options)
}
