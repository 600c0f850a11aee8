package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/server/state"
)

var noteListing = listing[notes.Note]{
	header: []string{"TICKED", "NAME", "KIND"},
	row: func(n notes.Note) []string {
		var tick string
		if n.Ticked {
			tick = "✓"
		}
		return []string{tick, n.Name, string(n.Kind)}
	},
	empty: "There are no notes or skills in Claude Code's folder, which is $CLAUDE_CONFIG_DIR or ~/.claude.",
}

func newNotesCommand() *cobra.Command {
	var asJSON bool
	cmd := group("notes", "List your Claude notes and skills, and tick those that a sandbox gets")
	cmd.Long = `List your CLAUDE.md, rules, skills, agents, commands and projects' memories, from
$CLAUDE_CONFIG_DIR or ~/.claude. "sandstile run" copies the ticked ones into the
sandbox, and a memory only with its project.

Past sessions, history, settings and sign-ins are never copied, and neither is a
note that holds a token.`
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		folder, err := stateFolder(cmd)
		if err != nil {
			return err
		}
		listed, err := notes.List(folder)
		if err != nil {
			return err
		}
		return noteListing.print(listed, asJSON)
	})
	addJSONFlag(cmd, &asJSON)
	cmd.AddCommand(
		newTickCommand("add", "Tick notes, so that each new sandbox gets them", true, notes.Add),
		newTickCommand("remove", "Take the tick off notes; the files stay", false, notes.Remove),
	)
	return cmd
}

func newTickCommand(name, short string, ticks bool, change func(state.Folder, []string) ([]notes.Note, error)) *cobra.Command {
	return &cobra.Command{
		Use:   name + " NOTE...",
		Short: short,
		Long: short + `.

A NOTE is a name from "sandstile notes", or its path. A folder, like "skills",
means all the notes that are in it now.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a note")
			}
			return nil
		},
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if folder, err := stateFolder(cmd); err == nil {
				listed, _ := notes.List(folder)
				for _, note := range listed {
					if note.Ticked != ticks {
						names = append(names, printable(note.Name))
					}
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			folder, err := stateFolder(cmd)
			if err != nil {
				return err
			}
			for i := range args {
				if args[i], err = expandHome(args[i]); err != nil {
					return err
				}
			}
			changed, err := change(folder, args)
			if err != nil {
				return err
			}
			verb := "Unticked"
			if ticks {
				verb = "Ticked"
			}
			for _, note := range changed {
				if _, err := fmt.Printf("%s %s.\n", verb, printable(note.Name)); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}
