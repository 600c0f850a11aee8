package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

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

// confirm asks a question whose default is no.
func confirm(question string) (bool, error) {
	answer, err := ask(question + " [y/N]")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// ask reads one line, a byte at a time, since what follows is for the agent.
func ask(question string) (string, error) {
	return prompt(question, func(in io.Reader) (string, error) {
		var line []byte
		for b := make([]byte, 1); ; line = append(line, b[0]) {
			switch _, err := io.ReadFull(in, b); {
			case errors.Is(err, io.EOF): // half a line is no answer
				say("")
				return "", nil
			case err != nil:
				return "", err
			case b[0] == '\n':
				return strings.TrimSpace(string(line)), nil
			}
		}
	})
}

var errInterrupted = errors.New("interrupted")

// prompt gives up at a signal, which main would otherwise swallow. The read then
// ends with the process, since nothing can interrupt it.
func prompt(question string, read func(io.Reader) (string, error)) (string, error) {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	type result struct {
		answer string
		err    error
	}
	in, answered := os.Stdin, make(chan result, 1)
	fmt.Fprint(os.Stderr, printable(question), " ")
	go func() {
		answer, err := read(in)
		answered <- result{answer, err}
	}()
	select {
	case r := <-answered:
		return r.answer, r.err
	case <-signalled.Done():
		say("")
		return "", errInterrupted
	}
}
