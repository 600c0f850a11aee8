package checkcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/sandbox/compose"
)

// A serviceSummary leaves out a service's variables and commands, which may contain passwords.
type serviceSummary struct {
	Name  string         `json:"name"`
	Image string         `json:"image"`
	Ports []compose.Port `json:"ports"`
}

func checkCompose(ctx context.Context, c *console.Console, files, services []string) error {
	model, _, err := LoadCompose(ctx, c, files, services)
	if err != nil {
		return err
	}
	var summaries []serviceSummary
	for _, service := range model.Services {
		summaries = append(summaries, serviceSummary{service.Name, service.Image, append([]compose.Port{}, service.Ports...)})
	}
	return console.Table[serviceSummary]{
		Header: []string{"SERVICE", "IMAGE", "PORTS"},
		Row: func(s serviceSummary) []string {
			ports := format.Each(s.Ports, func(port compose.Port) string { return fmt.Sprintf("%d:%d", port.Published, port.Target) })
			return []string{s.Name, s.Image, strings.Join(ports, ",")}
		},
		Empty: "No service would start. Choose one with --service if it has a profile.",
	}.Print(c, summaries)
}

// LoadCompose loads the named services, or the default ones, from Compose files. It prints each
// problem and each notice on a line of its own. It also returns the repository that the files are in.
func LoadCompose(ctx context.Context, c *console.Console, files, services []string) (model compose.Model, repository string, err error) {
	for _, file := range files {
		if _, err := os.Lstat(file); err != nil {
			return compose.Model{}, "", err
		}
	}
	sources, err := repo.Find(ctx, []string{filepath.Dir(files[0])}, nil)
	if err != nil {
		return compose.Model{}, "", err
	}
	repository = sources[0].Dir
	model, err = compose.Load(ctx, files, repository, services)
	if err != nil {
		problems, isList := errors.AsType[compose.Problems](err)
		if !isList {
			problems = compose.Problems{err}
		}
		for _, problem := range problems {
			c.Messagef("%v", problem)
		}
		return compose.Model{}, "", fmt.Errorf("%s cannot be used for a sandbox", strings.Join(files, " with "))
	}
	for _, notice := range model.Notices {
		c.Messagef("Notice: %s.", notice)
	}
	return model, repository, nil
}
