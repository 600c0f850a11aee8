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
	Agent                     launch.Agent
	Repo, Base, Model, Prompt string
	HasTask, Chat             bool
}

func (j reviewJob) command() []string {
	text, _ := json.Marshal(j) // its types cannot fail
	return []string{sandbox.Program, "inside", string(sandbox.Review), string(text)}
}

// reviewInside is the only way to a review's agent, and leads through the proof.
func reviewInside(ctx context.Context, args []string) error {
	var job reviewJob
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &job) != nil {
		return errors.New("give a review's job")
	}
	setup, err := job.setUp(ctx)
	if err == nil {
		err = setup.Prove(ctx, job.Chat)
	}
	if err != nil {
		return fmt.Errorf("the review was not started, since it cannot be proved that %s can only read: %w", job.Agent, err)
	}

	if job.Chat {
		chat := setup.Chat(ctx, job.Prompt)
		return become(chat.Path, chat.Args, chat.Environ())
	}
	answer, err := setup.Ask(ctx, cmp.Or(job.Prompt, review.DefaultPrompt))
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
