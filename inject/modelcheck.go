package inject

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// deploymentPath finds the model in a path of Azure's or LiteLLM's, which they prefer to the body's.
var deploymentPath = regexp.MustCompile(`(?is)/(?:deployments|engines)/(.*)`)

// A ModelError says that a request may use a model that is not allowed.
type ModelError struct {
	// Model is the model's ID, which the sandbox chose. It is empty if the model is unknown.
	Model string
	// Unread is true if the model is unknown because requests on this route are not read.
	Unread bool
	// Allowed is the limit that refused the request.
	Allowed ModelPatterns
	// Credential names the credential that has this limit. It is empty for the session's limit.
	Credential string
}

// Error names the allowed models, and quotes nothing from the request.
func (e *ModelError) Error() string { return "only these models are allowed: " + e.Allowed.String() }

// LimitsModels reports whether the request could reach a model, and its credential or its session limits those.
func (s *Swap) LimitsModels(session ModelPatterns) bool {
	if s.credential == nil || !s.credential.IsAI() && s.modelRoute.format == nil {
		return false
	}
	return session.isSet || s.credential.profile.models.isSet
}

// CheckModels returns a [ModelError] unless both the credential and the session allow every model that req
// could use. read is its body, or a message on its WebSocket, or nil if nothing was read.
func (s *Swap) CheckModels(req Request, read *ModelRequest, session ModelPatterns) error {
	if !s.LimitsModels(session) {
		return nil
	}
	models := modelsInQuery(req.Query)
	unread := read == nil && (req.HasBody || s.webSocket && !s.modelRoute.isRead)
	switch {
	case unread:
		models = []string{""}
	case read != nil:
		models = slices.Concat(read.Models, models, modelsInPath(req.Path, s.modelRoute.Suffix))
	}
	for _, limit := range []ModelError{{Allowed: s.credential.profile.models, Credential: s.credential.Name()}, {Allowed: session}} {
		for _, id := range models {
			if !limit.Allowed.Allows(id) {
				limit.Model, limit.Unread = id, unread
				return &limit
			}
		}
	}
	return nil
}

// modelsInQuery returns the values of the parameter "model", which LiteLLM prefers to the body's.
func modelsInQuery(query string) (models []string) {
	for parameter := range strings.SplitSeq(query, "&") {
		// Some servers also end a parameter at a semicolon. For the others it is part of the value.
		for rest, more := parameter, true; more; _, rest, more = strings.Cut(rest, ";") {
			first, _, _ := strings.Cut(rest, ";")
			if name, _, found := strings.Cut(first, "="); found && strings.EqualFold(decodePercents(name), "model") {
				models = append(models, decodePercents(rest[len(name)+1:]))
				break
			}
		}
	}
	return models
}

// modelsInPath returns the deployment that a path names before its route's suffix, if any.
func modelsInPath(path, suffix string) []string {
	match := deploymentPath.FindStringSubmatch(strings.TrimSuffix(decodePercents(path), suffix))
	if match == nil {
		return nil
	}
	return match[1:]
}

// limitModels applies a definition's Models.
func (p *profile) limitModels(patterns []string) error {
	if patterns != nil && !p.isAI {
		return errors.New("models is only for an AI credential: leave it out, or say with api which format the host speaks")
	}
	models, err := ParseModelPatterns(patterns)
	if err != nil {
		return fmt.Errorf("models: %w", err)
	}
	p.models = models
	return nil
}
