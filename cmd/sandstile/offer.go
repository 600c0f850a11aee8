package main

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
	"github.com/sandstile/sandstile/internal/sandbox/registries"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/state"
)

// answersFile has an answer a line. It is only added to, so two runs at once lose none.
const answersFile = "registries.jsonl"

type registriesAnswer struct {
	Repository string   `json:"repository"`
	Rules      []string `json:"rules"` // none after a no
}

// offerRegistries asks once for each repository that implies any, and returns the
// rules that were agreed to, now or earlier.
func offerRegistries(ctx context.Context, folder state.Folder, repositories []string) (rules []string, err error) {
	file := filepath.Join(string(folder), answersFile)
	for _, repository := range repositories {
		agreed, err := agreedRegistries(ctx, file, repository)
		if err != nil {
			return nil, err
		}
		for _, rule := range agreed {
			if !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
		}
	}
	return rules, nil
}

func agreedRegistries(ctx context.Context, file, repository string) (rules []string, err error) {
	if repository, err = filepath.Abs(repository); err != nil {
		return nil, err
	}
	if repository, err = filepath.EvalSymlinks(repository); err != nil {
		return nil, err
	}
	if earlier, found, err := findAnswer(file, repository); found || err != nil {
		return onlyReads(earlier.Rules), err
	}
	known, named := registries.Implied(ctx, repository)
	if len(known)+len(named) == 0 || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if rules, err = askAboutRegistries(repository, known, named); err != nil {
		return nil, err
	}
	if err := keepAnswer(file, registriesAnswer{repository, rules}); err != nil {
		return nil, fmt.Errorf("the answer cannot be remembered: %w", err)
	}
	say("To be asked again, delete this repository's line from %s.", file)
	return rules, nil
}

// askAboutRegistries has a question of its own for the hosts that only the repository names,
// so that a user can refuse those and keep the others.
func askAboutRegistries(repository string, known, named []registries.Registry) ([]string, error) {
	rules := []string{}
	var trusted []allowlist.Host
	offer := func(list []registries.Registry, question string) error {
		for _, registry := range list {
			say("  %s (from %s)", registry.Rule, registry.Source)
			if slices.Contains(known, registry) {
				trusted = append(trusted, registry.Rule.Host())
				continue
			}
			for _, caution := range session.CautionsAmong(registry.Rule.Host(), trusted) {
				say("    Caution: %s.", caution.Text)
			}
		}
		yes, err := confirm(question)
		if yes {
			for _, registry := range list {
				rules = append(rules, registry.Rule.String())
			}
		}
		return err
	}

	say("The lock files in %s need registries. READ allows downloads and no upload. If you say no, each is asked about when it is needed.", repository)
	if len(known) > 0 {
		if err := offer(known, "Allow them in this repository's sandboxes?"); err != nil {
			return nil, err
		}
	}
	if len(named) == 0 {
		return rules, nil
	}
	say("Only the repository names the hosts below, so its authors chose them. A URL can carry data to whoever runs a host.")
	err := offer(named, "Allow these hosts in this repository's sandboxes?")
	return rules, err
}

// onlyReads narrows an answer from the time when whole hosts were offered. It leaves a rule
// that it cannot parse for serve to report.
func onlyReads(rules []string) []string {
	for i, text := range rules {
		if rule, err := allowlist.ParseRule(text); err == nil {
			rules[i] = rule.Reads().String()
		}
	}
	return rules
}

// findAnswer takes a damaged line for no answer, so that the question comes again.
func findAnswer(file, repository string) (latest registriesAnswer, found bool, err error) {
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return latest, false, nil
	}
	for line := range bytes.Lines(content) {
		var answer registriesAnswer
		if json.Unmarshal(line, &answer) == nil && answer.Repository == repository {
			latest, found = answer, true
		}
	}
	return latest, found, err
}

func keepAnswer(file string, answer registriesAnswer) error {
	line, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	if old, _ := os.ReadFile(file); len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) { // as an editor may leave it
		line = append([]byte("\n"), line...)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	answers, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = answers.Write(append(line, '\n'))
	return errors.Join(err, answers.Close())
}
