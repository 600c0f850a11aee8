package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/sandbox/registries"
	"github.com/sandstile/sandstile/internal/state"
)

// answersFile has an answer a line. It is only added to, so two runs at once lose none.
const answersFile = "registries.jsonl"

type registriesAnswer struct {
	Repository string   `json:"repository"`
	Rules      []string `json:"rules"` // none after a no
}

// offerRegistries asks once for each repository that implies any, and returns the
// rules that were agreed to, now or earlier.
func offerRegistries(folder state.Folder, repositories []string) (rules []string, err error) {
	file := filepath.Join(string(folder), answersFile)
	for _, repository := range repositories {
		agreed, err := agreedRegistries(file, repository)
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

func agreedRegistries(file, repository string) (rules []string, err error) {
	if repository, err = filepath.Abs(repository); err != nil {
		return nil, err
	}
	if repository, err = filepath.EvalSymlinks(repository); err != nil {
		return nil, err
	}
	if earlier, found, err := findAnswer(file, repository); found || err != nil {
		return earlier.Rules, err
	}
	implied := registries.Implied(repository)
	if len(implied) == 0 {
		return nil, nil
	}

	say("The lock files in %s need these registries:", repository)
	for _, registry := range implied {
		say("  %s (for %s)", strings.Join(registry.Rules, ", "), registry.LockFile)
		rules = append(rules, registry.Rules...)
	}
	say("An allowed host can receive anything. If you say no, each is asked about when it is needed.")
	yes, err := confirm("Allow them in this repository's sandboxes?")
	if err != nil {
		return nil, err
	}
	if !yes {
		rules = []string{}
	}
	if err := keepAnswer(file, registriesAnswer{repository, rules}); err != nil {
		return nil, fmt.Errorf("the answer cannot be remembered: %w", err)
	}
	say("To be asked again, delete this repository's line from %s.", file)
	return rules, nil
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
