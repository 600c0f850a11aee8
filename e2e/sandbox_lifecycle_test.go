//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// The functions up to testEndsWhenAbandoned are subtests of TestRunCreatesIsolatedSandboxAndRemovesIt.

func testEndsOnRequest(m *machine) {
	ended := m.startSandbox("", "ended", "", "sleep 600")
	m.run("sandstile diff ended", "+changed by ended") // The sandbox is still running.
	m.runFailing("sandstile resume ended", "still running")
	m.run("sandstile session end ended")
	ended.assertExit(1, "because a user asked for that")
	ended.assertChangesKept("user")

	discarded := m.startSandbox("", "discarded", "", "sleep 600")
	m.run("sandstile discard discarded")
	discarded.assertExit(1)
	m.assertRemoved("", "discarded", "user")
	m.runFailing("sandstile diff discarded", "nothing is kept")

	interrupted := m.startSandbox("", "interrupted", "", "sleep 600")
	assert.NoError(m.t, interrupted.cmd.Process.Signal(syscall.SIGINT))
	interrupted.assertExit(130)
	interrupted.assertChangesKept("exited")
}

// testEndsDuringStart ends a session just before its container is created. The engine then creates
// the volumes again that serve has just removed, and those must be removed too.
func testEndsDuringStart(m *machine) {
	m.writeFile("late/"+m.engineCommand(), `#!/bin/sh
		PATH=${PATH#*:}
		[ "$1" = create ] || exec ${0##*/} "$@"
		kill -STOP $PPID; sandstile session end early; ${0##*/} "$@"; kill -CONT $PPID`)
	m.runFailing("chmod +x late/*; PATH=~/late:$PATH; ("+inSandbox("--name early", "true")+")", "a user asked for that")
	m.assertRemoved("", "early", "user")
}

// testWaitsForOwnEngine makes the engine's command talk to a different engine for a while. Serve must
// not conclude from this that the sandbox and its changes are gone.
func testWaitsForOwnEngine(m *machine) {
	const stateFlag = "--state ~/switching"
	m.writeFile("switch/"+m.engineCommand(), `#!/bin/sh
		if [ -e ~/switch/on ]; then [ "$1" != info ] || echo '{"ID":"another"}'; exit; fi
		PATH=${PATH#*:} exec ${0##*/} "$@"`)
	m.run("chmod +x switch/*")
	m.startSecondServe("switching", "env PATH=$HOME/switch:$PATH ", stateFlag)
	s := m.startSandbox(stateFlag, "switched", "", "sleep 600")
	m.run("touch switch/on && sandstile session end switched " + stateFlag)
	s.assertExit(1, "another engine")
	m.runFailing("("+inSandbox(stateFlag, "true")+")", "another engine")
	m.run("rm switch/on && sandstile diff switched "+stateFlag, "+changed by switched")
	s.assertChangesKept("user")
}

func testEndsWhenIdle(m *machine) {
	const work = "timeout 20 sh -c 'while :; do :; done' || true; echo worked >>work.txt; sleep 600"
	s := m.startSandbox("", "idle", "--idle 12s --cpus 0.3", work)
	s.assertExit(1, "unless something happens", "nothing happened for too long")
	s.assertChangesKept("idle")
	m.run("sandstile diff idle", "+worked")
}

func testEndsAfterLongTurn(m *machine) {
	s := m.startSandbox("", "turn", "--turn 25s", "while sleep 1; do echo busy; done")
	s.assertExit(1, "one turn may last 25s", "one turn took too long")
	s.assertChangesKept("turn")
}

func testEndsWhenAbandoned(m *machine) {
	s := m.startSandbox("", "abandoned", "", "sleep 600")
	assert.NoError(m.t, s.cmd.Process.Kill())
	s.assertChangesKept("abandoned")
	_ = s.cmd.Wait()
}

func TestServeExitKeepsChangesAndSparesOtherContainers(t *testing.T) {
	forEachEngine(t, testServeExit)
}

func testServeExit(t *testing.T, m *machine) {
	const otherState = "--state ~/other"
	m.startSecondServe("other", "", otherState)
	otherSandbox := m.startSandbox(otherState, "theirs", "", "sleep 600")

	m.writeFile(configFile, "sandbox: {image: tools, store_every: 1s}")
	killed := m.startSandbox("", "killed", "", "sleep 600") // This also starts serve in the background.
	m.eventually("cat .local/state/sandstile/sandboxes/*/changes", "+changed by killed")
	id := strings.TrimSpace(m.run(m.sessionIDScript("", "killed")))
	// An unrelated container has Sandstile's labels if its image was committed from a sandbox.
	m.run(fmt.Sprintf("%s commit sandstile-%s-sandbox copied && %[1]s run -d --name stranger --network none --entrypoint sleep copied 600 && %[1]s volume create strangers", m.engineCommand(), id))
	m.run(`kill -STOP $(grep -o '"pid":[0-9]*' .local/state/sandstile/serving.json | cut -d: -f2) &&
		` + m.engineCommand() + ` exec sandstile-` + id + `-sandbox sh -c 'echo at the last moment >>work.txt' &&
		kill -KILL $(grep -o '"pid":[0-9]*' .local/state/sandstile/serving.json | cut -d: -f2)`)
	killed.assertExit(1, "Started serve in the background", "no change is lost")
	m.run(m.engineCommand()+" inspect -f {{.State.Running}} sandstile-"+id+"-sandbox", "false")
	m.writeFile(configFile, "sandbox: {image: tools}")
	m.startServe()
	killed.assertChangesKept("serve_restarted")
	m.run("sandstile diff killed", "+at the last moment")

	stopped := m.startSandbox("", "stopped", "", "sleep 600")
	m.run("sandstile stop", "has stopped")
	if left := m.run(m.listResourcesScript()); strings.Count(left, "-repos") != 1 {
		t.Errorf("want only the other installation's sandbox, got:\n%s", left)
	}
	assert.NoError(t, m.serveCmd.Wait())
	stopped.assertExit(1)
	m.startServe()
	stopped.assertChangesKept("serve_stopped")

	m.run(otherSandbox.inContainer("curl -sS --noproxy '*' http://sandstile.invalid/"), "session theirs")
	m.run(fmt.Sprintf("%s exec stranger true && %[1]s kill stranger && %[1]s rm -fv stranger && %[1]s volume rm strangers && sandstile session end theirs %s", m.engineCommand(), otherState))
	otherSandbox.assertExit(1)
	otherSandbox.assertChangesKept("user")
	m.assertEngineEmpty()
}
