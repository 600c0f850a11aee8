// Package notescmd implements the notes command, with which a user chooses the Claude Code notes
// and skills that sandboxes get. Start with [NewNotesCommand].
package notescmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/server/state"
)

// NewNotesCommand returns the notes command with its subcommands.
func NewNotesCommand(env *command.Env) *cobra.Command {
	cmd := command.NewGroup("notes", "List your Claude Code notes and skills, and choose those that sandboxes get")
	cmd.Long = `List your CLAUDE.md, rules, skills, agents, commands and project memories, from
$CLAUDE_CONFIG_DIR or ~/.claude. "sandstile run" copies the ticked notes into the
sandbox. A project's memory is copied only into sandboxes for that project.

Past sessions, history, settings and sign-ins are never copied. Neither is a note
that contains a token.`
	cmd.RunE = command.Action(func(context.Context, []string) error {
		all, err := listNotes(env)
		if err != nil {
			return err
		}
		return console.Table[notes.Note]{
			Header: []string{"TICKED", "NAME", "KIND"},
			Row:    noteRow,
			Empty:  "There are no notes or skills in Claude Code's folder, which is $CLAUDE_CONFIG_DIR or ~/.claude.",
		}.Print(env.Console, all)
	})
	cmd.AddCommand(
		newTickCommand(env, tickAction{name: "add", short: "Tick notes, so that every new sandbox gets them", ticks: true, apply: notes.Add, done: "Ticked"}),
		newTickCommand(env, tickAction{name: "remove", short: "Untick notes, without deleting their files", apply: notes.Remove, done: "Unticked"}),
	)
	return env.WithJSONFlag(cmd)
}

func listNotes(env *command.Env) ([]notes.Note, error) {
	folder, err := env.StateFolder()
	if err != nil {
		return nil, err
	}
	return notes.List(folder)
}

func noteRow(note notes.Note) []string {
	var tick string
	if note.Ticked {
		tick = "✓"
	}
	return []string{tick, note.Name, string(note.Kind)}
}

// A tickAction is what differs between "notes add" and "notes remove".
type tickAction struct {
	name, short string
	ticks       bool // whether the notes are ticked afterwards
	apply       func(state.Folder, []string) ([]notes.Note, error)
	done        string // the verb that reports each changed note
}

func newTickCommand(env *command.Env, action tickAction) *cobra.Command {
	return &cobra.Command{
		Use:   action.name + " NOTE...",
		Short: action.short,
		Long: action.short + `.

A NOTE is a name that "sandstile notes" lists, or the note's path. A folder, such
as "skills", stands for all the notes that are in it now.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a note")
			}
			return nil
		},
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			all, _ := listNotes(env) // A shell has nowhere to show an error.
			var names []cobra.Completion
			for _, note := range all {
				if note.Ticked != action.ticks {
					names = append(names, console.Escape(note.Name))
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: command.Action(func(_ context.Context, args []string) error { return action.run(env, args) }),
	}
}

func (a tickAction) run(env *command.Env, names []string) error {
	folder, err := env.StateFolder()
	if err != nil {
		return err
	}
	for i, name := range names {
		names[i], err = env.ExpandHome(name)
		if err != nil {
			return err
		}
	}
	changed, err := a.apply(folder, names)
	if err != nil {
		return err
	}
	for _, note := range changed {
		if err := env.Resultf("%s %s.", a.done, note.Name); err != nil {
			return err
		}
	}
	return nil
}
