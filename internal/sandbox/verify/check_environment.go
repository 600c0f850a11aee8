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

// checkEnvironment searches the variables and command lines of all processes for tokens. The agent can
// read other processes too, and a variable that was replaced for one command is still in PID 1.
func (v *verifier) checkEnvironment(context.Context) (findings []finding) {
	reported := map[string]bool{}
	search := func(environ []string, suffix string) {
		for _, variable := range environ {
			if kind := secrets.FindToken(variable); kind != secrets.NoToken && !reported[variable] {
				reported[variable] = true
				name, _, ok := strings.Cut(variable, "=")
				// The text before the = is not a variable's name, and may contain the token.
				if !ok || strings.ContainsAny(name, ": /") {
					name = "A variable"
				}
				findings = append(findings, openFinding(fixEnvironment, "%s%s holds %s.", name, suffix, kind))
			}
		}
	}
	search(v.Environ, "")

	processes, err := v.processes()
	if err != nil {
		return append(findings, cannotInspect("the other processes", err))
	}
	var hidden int
	for _, process := range processes {
		environ, err := process.Environ()
		switch {
		case errors.Is(err, fs.ErrPermission):
			hidden++
		case err != nil && !isProcessGone(err):
			findings = append(findings, cannotInspect(fmt.Sprint("the environment of process ", process.PID), withoutPath(err)))
		}
		search(environ, fmt.Sprint(" of process ", process.PID))
		// The error is ignored, because a command line is readable either by everyone or by nobody.
		arguments, _ := process.CmdLine()
		if kind := secrets.FindToken(strings.Join(arguments, " ")); kind != secrets.NoToken {
			findings = append(findings, openFinding(fixEnvironment, "The command line of process %d holds %s.", process.PID, kind))
		}
	}
	if hidden > 0 {
		return append(findings, okFinding("No real-looking token is in an environment that this user can read (%d of %d processes).", len(processes)-hidden, len(processes)))
	}
	return append(findings, okFinding("No real-looking token is in the environment of any process."))
}

func (v *verifier) processes() (procfs.Procs, error) {
	proc, err := v.files.proc()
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

func isProcessGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
}
