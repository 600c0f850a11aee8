package runcmd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/sandbox/registries"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/state"
)

// answersFile is the file in the state folder that has one registryAnswer per line. Lines are only
// ever appended, so two runs at the same time lose no answer.
const answersFile = "registries.jsonl"

type registryAnswer struct {
	Repository string   `json:"repository"`
	Rules      []string `json:"rules"` // empty if the user said no
}

// offerRegistries offers to allow the package registries that the repositories' lock files need.
// It asks once for each repository, and returns the rules that the user has accepted now or earlier.
func offerRegistries(ctx context.Context, c *console.Console, folder state.Folder, repositories []string) ([]string, error) {
	file := filepath.Join(string(folder), answersFile)
	var rules []string
	for _, repository := range repositories {
		accepted, err := acceptedRegistries(ctx, c, file, repository)
		if err != nil {
			return nil, err
		}
		for _, rule := range accepted {
			if !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
		}
	}
	return rules, nil
}

// acceptedRegistries returns the rules of a repository's saved answer. If there is none, it asks and saves the answer.
func acceptedRegistries(ctx context.Context, c *console.Console, file, repository string) ([]string, error) {
	repository, err := filepath.Abs(repository)
	if err != nil {
		return nil, err
	}
	repository, err = filepath.EvalSymlinks(repository)
	if err != nil {
		return nil, err
	}
	saved, found, err := loadAnswer(file, repository)
	if err != nil {
		return nil, err
	}
	if found {
		return format.Each(saved.Rules, restrictToReads), nil
	}

	known, unknown := registries.Detect(ctx, repository)
	if len(known)+len(unknown) == 0 || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	rules, err := askAboutRegistries(ctx, c, repository, known, unknown)
	if err != nil {
		return nil, err
	}
	if err := saveAnswer(file, registryAnswer{repository, rules}); err != nil {
		return nil, fmt.Errorf("the answer cannot be remembered: %w", err)
	}
	c.Messagef("To be asked again, delete this repository's line from %s.", file)
	return rules, nil
}

// askAboutRegistries asks separately about the unknown hosts, which only the repository names, so
// that the user can refuse those and still accept the known registries.
func askAboutRegistries(ctx context.Context, c *console.Console, repository string, known, unknown []registries.Registry) ([]string, error) {
	rules := []string{} // A no is saved as an empty list, and not as null.
	confirm := func(offered []registries.Registry, question string) error {
		agreed, err := c.Confirm(ctx, question)
		if agreed {
			for _, registry := range offered {
				rules = append(rules, registry.Rule.String())
			}
		}
		return err
	}

	c.Messagef("The lock files in %s need registries. READ allows downloads and no upload. If you say no, each is asked about when it is needed.", repository)
	var knownHosts []allowlist.Host
	for _, registry := range known {
		c.Messagef("  %s (from %s)", registry.Rule, registry.Source)
		knownHosts = append(knownHosts, registry.Rule.Host())
	}
	if len(known) > 0 {
		if err := confirm(known, "Allow them in this repository's sandboxes?"); err != nil {
			return nil, err
		}
	}
	if len(unknown) == 0 {
		return rules, nil
	}

	c.Messagef("Only the repository names the hosts below, so its authors chose them. A URL can carry data to whoever runs a host.")
	for _, registry := range unknown {
		c.Messagef("  %s (from %s)", registry.Rule, registry.Source)
		for _, caution := range session.CautionsForName(registry.Rule.Host(), knownHosts) {
			c.Messagef("    Caution: %s.", caution.Text)
		}
	}
	if err := confirm(unknown, "Allow these hosts in this repository's sandboxes?"); err != nil {
		return nil, err
	}
	return rules, nil
}

// restrictToReads turns a saved rule into a READ rule, because files that earlier releases wrote
// name whole hosts. It leaves a rule that it cannot parse for the server to report.
func restrictToReads(text string) string {
	rule, err := allowlist.ParseRule(text)
	if err != nil {
		return text
	}
	return rule.Reads().String()
}

// loadAnswer returns a repository's latest answer. It skips a damaged line, so that the question is asked again.
func loadAnswer(file, repository string) (latest registryAnswer, found bool, err error) {
	content, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return registryAnswer{}, false, err
	}
	for line := range bytes.Lines(content) {
		var answer registryAnswer
		if json.Unmarshal(line, &answer) == nil && answer.Repository == repository {
			latest, found = answer, true
		}
	}
	return latest, found, nil
}

func saveAnswer(file string, answer registryAnswer) error {
	line, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	// An editor may have left the file without a final newline.
	if content, _ := os.ReadFile(file); len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
		line = append([]byte("\n"), line...)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(append(line, '\n'))
	return errors.Join(err, out.Close())
}
