package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/sandstile/sandstile/internal/agent/agentargs"
	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

// command returns what a resumed sandbox runs, and tells the user. It updates recipe for the next resume.
func (f *resumeFlags) command(ctx context.Context, serve *client.Client, id string, kept api.KeptSandbox, recipe *launch.Recipe, args []string) ([]string, error) {
	how := agentargs.Resume{
		New: args, Unattended: f.unattended, HasConversation: kept.Conversation,
		OnTerminal: !f.unattended && isTerminal(os.Stdin) && isTerminal(os.Stdout),
	}
	if kept.Conversation && recipe.Agent == launch.Claude {
		stored, err := serve.Conversation(ctx, id)
		if err != nil {
			return nil, err
		}
		defer stored.Close()
		if how.ConversationID, err = conversation.LatestOfClaude(stored); err != nil {
			return nil, fmt.Errorf("the stored conversation cannot be read: %w", err)
		}
		how.HasConversation = how.ConversationID != ""
	}
	if f.resetArgs && recipe.Agent != "" {
		recipe.Args = nil
	}
	command, leftOut := recipe.Resume(how)
	for _, omission := range leftOut {
		say("Left out: %s, since %s.", shownCommand(omission.Args), omission.Reason)
	}
	if f.asJSON {
		return command, nil
	}
	if recipe.Agent != "" && !how.HasConversation {
		say("No conversation was stored, so a new one begins, without the first prompt.")
	}
	say("Running: %s", shownCommand(command))
	return command, nil
}

// shownCommand is for reading, and cuts a long word short.
func shownCommand(command []string) string {
	const longest = 60
	var words []string
	for _, word := range command {
		if runes := []rune(word); len(runes) > longest {
			word = string(runes[:longest]) + "…"
		}
		words = append(words, shellWord(word))
	}
	return strings.Join(words, " ")
}
