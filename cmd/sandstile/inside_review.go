package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sandstile/sandstile/internal/review"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

// A reviewJob is what review has its sandbox do.
type reviewJob struct {
	Agent             launch.Agent
	Repo, Base, Model string
	HasTask, Chat     bool
}

func (j reviewJob) command(prompt string) []string {
	text, _ := json.Marshal(j) // its types cannot fail
	return []string{sandbox.Program, "inside", string(sandbox.Review), string(text), "--", prompt}
}

// reviewInside is the only way to a review's agent, and leads through the proof.
func reviewInside(ctx context.Context, args []string) error {
	var job reviewJob
	if len(args) != 2 || json.Unmarshal([]byte(args[0]), &job) != nil {
		return errors.New("give a review's job, and its prompt")
	}
	prompt := args[1]
	say("Proving that %s can only read.", job.Agent)
	setup, err := job.setUp(ctx)
	if err == nil {
		err = setup.Prove(ctx, job.Chat)
	}
	if err != nil {
		return fmt.Errorf("the review was not started, since it cannot be proved that %s can only read: %w", job.Agent, err)
	}

	if job.Chat {
		chat := setup.Chat(ctx, prompt)
		return become(chat.Path, chat.Args, chat.Environ())
	}
	say("That holds. Waiting for its answer; `sandstile log SESSION` shows how its provider responds.")
	answer, err := setup.Ask(ctx, cmp.Or(prompt, review.DefaultPrompt))
	for line := range strings.Lines(answer) { // which may be saved, and shown on a terminal later
		cells := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		fmt.Println(strings.Join(each(cells, printable), "\t"))
	}
	return err
}

func (j reviewJob) setUp(ctx context.Context) (review.Setup, error) {
	own, errOwn := os.Executable()
	home, errHome := os.UserHomeDir()
	if err := cmp.Or(errOwn, errHome); err != nil {
		return review.Setup{}, err
	}
	kit := review.Kit{Tools: []string{own, "tools", "--repo=" + j.Repo}, Home: home, HasTask: j.HasTask, Model: j.Model}
	if j.Base != "" {
		kit.Tools = append(kit.Tools, "--base="+j.Base)
	}
	if j.HasTask {
		kit.Tools = append(kit.Tools, "--task="+launch.TaskFile)
	}
	if j.Agent == launch.Codex {
		return review.Codex(ctx, kit)
	}
	return review.Claude(kit), nil
}
