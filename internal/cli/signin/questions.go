package signin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/server/config"
)

// errStopped means that the user has typed nothing.
var errStopped = errors.New("nothing was chosen")

// chooseOption lists the usual options, and the rare ones only on request.
func chooseOption(ctx context.Context, env *command.Env, options []option) (option, error) {
	usual := slices.DeleteFunc(slices.Clone(options), func(o option) bool { return o.isRare })
	rare := slices.DeleteFunc(slices.Clone(options), func(o option) bool { return !o.isRare })
	if len(usual) > 0 && len(rare) > 0 {
		i, err := choose(ctx, env, append(format.Each(usual, option.label), "Use a gateway or a cloud"), noticesOf(usual))
		if err != nil || i < len(usual) {
			return usual[i], err
		}
		options = rare
	}
	i, err := choose(ctx, env, format.Each(options, option.label), noticesOf(options))
	return options[i], err
}

func noticesOf(options []option) (notices []string) {
	for _, o := range options {
		if o.notice != "" && !slices.Contains(notices, o.notice) {
			notices = append(notices, o.notice)
		}
	}
	return notices
}

// choose shows a numbered list, and asks until the user picks an item or gives up. It returns the item's index.
func choose(ctx context.Context, env *command.Env, labels, notices []string) (int, error) {
	for i, label := range labels {
		env.Messagef("  %d  %s", i+1, label)
	}
	for _, notice := range notices {
		env.Messagef("%s", notice)
	}
	for {
		answer, err := env.Ask(ctx, "Type a number, or nothing to stop:")
		if err != nil {
			return 0, err
		}
		if answer == "" {
			return 0, errStopped
		}
		if n, _ := strconv.Atoi(answer); 1 <= n && n <= len(labels) {
			return n - 1, nil
		}
	}
}

// askParameters returns the option's credential with all its parameters, but without a pasted secret.
func askParameters(ctx context.Context, env *command.Env, o option, name string) (inject.Definition, error) {
	d := o.definition(name)
	for _, p := range o.parameters {
		value, err := askParameter(ctx, env, o, p)
		if err != nil {
			return d, err
		}
		*p.field(&d) = value
	}
	// The provider's own URL names no gateway, and the profile has more routes without it.
	if strings.TrimRight(d.BaseURL, "/") == config.BaseURL(inject.Definition{Name: name, Profile: d.Profile, Source: inject.Source{Env: "KEY"}}) {
		d.BaseURL = ""
	}
	return d, nil
}

func askParameter(ctx context.Context, env *command.Env, o option, p parameter) (string, error) {
	found, err := o.check(p, o.variables.expand(p.values))
	switch {
	case err != nil && p.question == "":
		return "", fmt.Errorf("nothing was saved, because of %s: %w", p.values[0], err)
	case err != nil:
		env.Messagef("%s in your environment cannot be used: %v.", p.question, err)
	case p.question == "", o.isNoticed && (found != "" || p.isOptional):
		return found, nil
	}
	question := p.question + ", like " + p.example + ":"
	if found != "" {
		question = p.question + " [" + found + "]:"
	} else if p.isOptional {
		question = p.question + ", or nothing for the default:"
	}
	for {
		answer, err := env.Ask(ctx, question)
		switch {
		case err != nil:
			return "", err
		case answer == "" && found == "" && !p.isOptional:
			return "", errStopped
		case answer == "":
			return found, nil
		}
		value, err := o.check(p, answer)
		if err == nil {
			return value, nil
		}
		env.Messagef("That cannot be used: %v.", err)
	}
}
