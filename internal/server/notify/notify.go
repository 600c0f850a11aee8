// Package notify runs the user's command for each new pending entry.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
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

// After the first burst, the command runs once in each interval. With the timeout,
// that also bounds how many run at once.
const (
	burst    = 5
	interval = 10 * time.Second
	timeout  = time.Minute
)

// A Command is a program with its arguments. With none, nothing is run.
type Command struct {
	Args []string
	// Unset are the variables of this process that it does not get.
	Unset []string
}

// A Notifier keeps no queue. Whenever it may run the command, it picks an entry
// that still waits and that it has not told of, so a flood costs it nothing.
type Notifier struct {
	command atomic.Pointer[Command]
	wake    chan struct{}
	log     *zap.Logger
}

// New returns a notifier, which does nothing until [Notifier.Run].
func New(log *zap.Logger) *Notifier {
	n := &Notifier{wake: make(chan struct{}, 1), log: log}
	n.command.Store(&Command{})
	return n
}

// SetCommand changes the command for the entries that have not been told of. What
// was unset stays so, since a key is still in its variable when nothing reads it.
func (n *Notifier) SetCommand(command Command) {
	command.Unset = slices.Compact(slices.Sorted(slices.Values(slices.Concat(command.Unset, n.command.Load().Unset))))
	n.command.Store(&command)
	n.Wake()
}

// Wake says that there may be a new entry. It never waits.
func (n *Notifier) Wake() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// Run tells of the entries that pending lists, oldest first, until ctx ends. It then
// stops the commands that are still running.
func (n *Notifier) Run(ctx context.Context, pending func() []api.Pending) {
	n.schedule(ctx, pending, n.tell)
}

func (n *Notifier) schedule(ctx context.Context, pending func() []api.Pending, tell func(context.Context, *Command, api.Pending)) {
	var running sync.WaitGroup
	defer running.Wait()
	limiter, told := rate.NewLimiter(rate.Every(interval), burst), map[string]bool{}
	for ctx.Err() == nil {
		var turn <-chan time.Time
		wake := n.wake
		if missing := 1 - limiter.Tokens(); missing > 0 {
			turn, wake = time.After(time.Duration(missing*float64(interval))+time.Millisecond), nil
		} else if command := n.command.Load(); len(command.Args) > 0 {
			if entry, ok := next(pending(), told); ok {
				limiter.Allow()
				running.Go(func() { tell(ctx, command, entry) })
				continue
			}
		}
		select {
		case <-turn:
		case <-wake:
		case <-ctx.Done():
		}
	}
}

// next picks from the session that has been told of least, so that one's flood does
// not hide another's question. It leaves in told only that entry and those still there.
func next(entries []api.Pending, told map[string]bool) (_ api.Pending, ok bool) {
	toldOf := map[string]int{} // by session
	var kept []string
	entries = slices.DeleteFunc(entries, func(p api.Pending) bool {
		if told[p.ID] {
			toldOf[p.Session]++
			kept = append(kept, p.ID)
		}
		return told[p.ID]
	})
	clear(told)
	for _, id := range kept {
		told[id] = true
	}
	if len(entries) == 0 {
		return api.Pending{}, false
	}
	entry := slices.MinFunc(entries, func(a, b api.Pending) int { return toldOf[a.Session] - toldOf[b.Session] })
	told[entry.ID] = true
	return entry, true
}

// tell drops the command's output, which may hold the secret of a web hook.
func (n *Notifier) tell(stopping context.Context, command *Command, entry api.Pending) {
	ctx, cancel := context.WithTimeout(stopping, timeout)
	defer cancel()
	line, _ := json.Marshal(entry) // its types cannot fail
	cmd := exec.CommandContext(ctx, command.Args[0], command.Args[1:]...)
	cmd.Stdin, cmd.WaitDelay = bytes.NewReader(append(line, '\n')), time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		isName := func(unset string) bool { return strings.EqualFold(unset, name) }        // as on Windows
		return slices.ContainsFunc(command.Unset, isName) || environment.IsProxyURL(value) // or its own request would wait for a decision
	})
	killAsGroup(cmd)
	switch err := cmd.Run(); {
	case err == nil, stopping.Err() != nil:
	case ctx.Err() != nil:
		n.log.Warn("notify.command took too long, and was stopped", zap.Duration("after", timeout))
	default:
		n.log.Warn("notify.command failed; run it yourself to see its output", zap.Error(err))
	}
}
