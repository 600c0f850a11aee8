// Package notify runs the configuration's notify.command for each new pending entry, at a limited
// rate. Start with [Notifier].
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

// After the first burst, the command runs once in each interval. Together with the timeout, that also
// bounds how many commands run at once.
const (
	burst          = 5
	interval       = 10 * time.Second
	commandTimeout = time.Minute
)

// A Command is the program to run.
type Command struct {
	// Args are the program and its arguments. If there are none, nothing is run.
	Args []string
	// Unset names the environment variables of this process that the program does not get.
	Unset []string
}

// A Notifier runs a command for pending entries. It keeps no queue: whenever the rate allows, it picks
// an entry that is still pending and that it has not announced. A flood of entries costs it nothing.
type Notifier struct {
	command atomic.Pointer[Command]
	wake    chan struct{}
	logger  *zap.Logger
}

// New returns a notifier, which does nothing until [Notifier.Run] is called.
func New(logger *zap.Logger) *Notifier {
	n := &Notifier{wake: make(chan struct{}, 1), logger: logger}
	n.command.Store(&Command{})
	return n
}

// SetCommand changes the command for the entries that have not been announced yet. A variable that an
// earlier command had unset stays unset, because it still holds a key after its credential is removed.
func (n *Notifier) SetCommand(command Command) {
	unset := slices.Concat(command.Unset, n.command.Load().Unset)
	slices.Sort(unset)
	command.Unset = slices.Compact(unset)
	n.command.Store(&command)
	n.Wake()
}

// Wake tells the notifier that there may be a new entry. It never blocks.
func (n *Notifier) Wake() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// Run announces the entries that pending returns, which must be sorted oldest first. When ctx ends, it
// kills the commands that are still running, and returns.
func (n *Notifier) Run(ctx context.Context, pending func() []api.Pending) {
	n.schedule(ctx, pending, n.runCommand)
}

func (n *Notifier) schedule(ctx context.Context, pending func() []api.Pending, announce func(context.Context, *Command, api.Pending)) {
	var running sync.WaitGroup
	defer running.Wait()
	limiter := rate.NewLimiter(rate.Every(interval), burst)
	announced := map[string]bool{} // by entry id
	for ctx.Err() == nil {
		if missing := 1 - limiter.Tokens(); missing > 0 {
			select {
			case <-time.After(time.Duration(missing*float64(interval)) + time.Millisecond):
			case <-ctx.Done():
			}
			continue
		}
		if command := n.command.Load(); len(command.Args) > 0 {
			if entry, ok := pickEntry(pending(), announced); ok {
				limiter.Allow()
				running.Go(func() { announce(ctx, command, entry) })
				continue
			}
		}
		select {
		case <-n.wake:
		case <-ctx.Done():
		}
	}
}

// pickEntry returns the oldest unannounced entry of the session that has the fewest announced ones, so
// that one session's flood does not hide another's entry. It adds the entry to announced, and removes
// the entries that are not pending any more.
func pickEntry(entries []api.Pending, announced map[string]bool) (_ api.Pending, ok bool) {
	var candidates []api.Pending
	stillPending := map[string]bool{}
	announcedBySession := map[string]int{}
	for _, entry := range entries {
		if announced[entry.ID] {
			stillPending[entry.ID] = true
			announcedBySession[entry.Session]++
		} else {
			candidates = append(candidates, entry)
		}
	}
	maps.DeleteFunc(announced, func(id string, _ bool) bool { return !stillPending[id] })
	if len(candidates) == 0 {
		return api.Pending{}, false
	}
	entry := slices.MinFunc(candidates, func(a, b api.Pending) int { return announcedBySession[a.Session] - announcedBySession[b.Session] })
	announced[entry.ID] = true
	return entry, true
}

// runCommand runs the command with the entry, as JSON, on its standard input. It discards the command's
// output, which may contain the secret URL of a webhook.
func (n *Notifier) runCommand(ctx context.Context, command *Command, entry api.Pending) {
	commandCtx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	input, _ := json.Marshal(entry) // Encoding these types cannot fail.
	cmd := exec.CommandContext(commandCtx, command.Args[0], command.Args[1:]...)
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	cmd.Env = slices.DeleteFunc(os.Environ(), command.omits)
	cmd.WaitDelay = time.Second
	killGroupOnCancel(cmd)
	switch err := cmd.Run(); {
	case err == nil, ctx.Err() != nil:
	case commandCtx.Err() != nil:
		n.logger.Warn("notify.command took too long, and was stopped", zap.Duration("after", commandTimeout))
	default:
		n.logger.Warn("notify.command failed; run it yourself to see its output", zap.Error(err))
	}
}

// omits reports whether the command must not get a variable, given as "name=value".
func (c *Command) omits(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	if environment.IsProxyURL(value) { // With a session's proxy, the command's own request would wait for a decision.
		return true
	}
	// Names are compared without regard to case, as Windows does.
	return slices.ContainsFunc(c.Unset, func(unset string) bool { return strings.EqualFold(unset, name) })
}
