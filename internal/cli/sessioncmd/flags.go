package sessioncmd

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/server/config"
)

// SpecFlags are the flags that describe a new session. Both "session new" and "run" take them.
type SpecFlags struct {
	spec       api.SessionSpec
	allowFiles []string
}

// AddTo adds the flags to a command.
func (f *SpecFlags) AddTo(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringArrayVar(&f.spec.Allow, "allow", nil, "allow what this `rule` covers, for this session only (repeatable)")
	set.StringArrayVar(&f.allowFiles, "allow-file", nil, "read allow rules from this `file`, one per line (repeatable)")
	set.StringArrayVar(&f.spec.Credentials, "credential", nil,
		"give the session the credential with this `name`, or none with '' (repeatable; default: an agent's credential, if it has only one)")
	set.Func("hold", "hold a request for this `duration` while it waits for a decision (default: from the configuration)", func(text string) error {
		f.spec.Hold = new(duration.Duration)
		return f.spec.Hold.UnmarshalText([]byte(text))
	})
	set.BoolFunc("inspect", "decide and record each HTTPS request (default true; --inspect=false tunnels HTTPS without reading it)", func(text string) error {
		inspect, err := strconv.ParseBool(text)
		f.spec.Inspect = &inspect
		return err
	})
	AddBudgetFlag(cmd, &f.spec.TokenBudget)
	addModelsFlag(cmd, &f.spec.Models)
	for _, flag := range []string{"allow", "credential", "hold"} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.NoFileCompletions)
	}
}

// Spec returns the session that the flags describe, without a name. Its list of credentials is
// nil if the user named none, and empty if the user asked for none.
func (f *SpecFlags) Spec(env *command.Env) (api.SessionSpec, error) {
	spec := f.spec
	spec.Credentials = slices.DeleteFunc(spec.Credentials, func(name string) bool { return name == "" })
	var paths []string
	for _, typed := range f.allowFiles {
		path, err := env.ExpandHome(typed)
		if err != nil {
			return api.SessionSpec{}, err
		}
		paths = append(paths, path)
	}
	rules, err := config.ReadAllowFiles(paths)
	if err != nil {
		return api.SessionSpec{}, err
	}
	spec.Allow = append(spec.Allow, rules...)
	return spec, nil
}

const (
	budgetFlag = "token-budget"
	modelsFlag = "models"
)

// addModelsFlag adds --models to a command. Nil patterns stand for the configured ones.
func addModelsFlag(cmd *cobra.Command, patterns *[]string) {
	usage := "refuse every model but those that match these `patterns`, such as 'claude-sonnet-*,claude-haiku-*', or \"default\" for no limit of the session's own"
	var given []string
	cmd.Flags().Func(modelsFlag, usage, func(text string) error {
		for pattern := range strings.SplitSeq(text, ",") {
			given = append(given, strings.TrimSpace(pattern))
		}
		if slices.Contains(given, "default") {
			if len(given) > 1 {
				return errors.New(`give either patterns or "default"`)
			}
			return nil
		}
		*patterns = given
		_, err := inject.ParseModelPatterns(given)
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc(modelsFlag, cobra.NoFileCompletions)
}

// AddBudgetFlag adds --token-budget to a command. A nil budget stands for the configured one.
func AddBudgetFlag(cmd *cobra.Command, budget **int64) {
	usage := "let the session spend this many `tokens` in total, such as 2M, or \"default\" for the configured budget"
	cmd.Flags().Func(budgetFlag, usage, func(text string) (err error) {
		if text == "default" {
			*budget = nil
			return nil
		}
		*budget, err = api.ParseBudget(text)
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc(budgetFlag, cobra.NoFileCompletions)
}
