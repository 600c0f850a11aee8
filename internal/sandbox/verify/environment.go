//go:build linux

package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/sandstile/sandstile/internal/changes/secrets"
)

const fixEnvironment = "Give the token to the filter alone, and start the sandbox without it: a process keeps what it was started with."

// checkEnvironment reads the other processes too, as the agent can. Replacing a variable
// for one command leaves it in PID 1.
func (s *sandbox) checkEnvironment(context.Context) (findings []finding) {
	reported := map[string]bool{}
	search := func(environ []string, whose string) {
		for _, variable := range environ {
			if kind := secrets.In(variable); kind != secrets.None && !reported[variable] {
				reported[variable] = true
				name, _, ok := strings.Cut(variable, "=")
				if !ok || strings.ContainsAny(name, ": /") { // no name, but text that may have the token
					name = "A variable"
				}
				findings = append(findings, open(fixEnvironment, "%s%s holds %s.", name, whose, kind))
			}
		}
	}
	search(s.environ, "")

	processes, err := s.processes()
	if err != nil {
		return append(findings, unseen("the other processes", err))
	}
	var hidden int
	for _, process := range processes {
		environ, err := process.Environ()
		switch {
		case errors.Is(err, fs.ErrPermission):
			hidden++
		case err != nil && !hasEnded(err):
			findings = append(findings, unseen(fmt.Sprint("the environment of process ", process.PID), reasonOf(err)))
		}
		search(environ, fmt.Sprint(" of process ", process.PID))
		arguments, _ := process.CmdLine() // open to all, or to nobody
		if kind := secrets.In(strings.Join(arguments, " ")); kind != secrets.None {
			findings = append(findings, open(fixEnvironment, "The command line of process %d holds %s.", process.PID, kind))
		}
	}
	if hidden > 0 {
		return append(findings, closed("No real-looking token is in an environment that this user can read (%d of %d processes).", len(processes)-hidden, len(processes)))
	}
	return append(findings, closed("No real-looking token is in the environment of any process."))
}

func (s *sandbox) processes() (procfs.Procs, error) {
	proc, err := s.disk.proc()
	if err != nil {
		return nil, err
	}
	processes, err := proc.AllProcs()
	if err == nil && len(processes) == 0 {
		return nil, errors.New("/proc lists none")
	}
	slices.SortFunc(processes, func(a, b procfs.Proc) int { return a.PID - b.PID })
	return processes, err
}

func hasEnded(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) }
