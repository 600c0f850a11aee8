package terminal

import "testing"

func TestForegroundContinuesProgramAfterCtrlZ(t *testing.T) {
	for name, script := range map[string]string{
		"a plain one": `echo ready; read code; exit $code`,
		"one that stops itself and waits to be continued, as Claude Code does": `stty -isig -icanon; echo ready; dd bs=1 count=1 status=none >/dev/null
			trap 'back=1' CONT; kill -TSTP 0; until [ "$back" ]; do sleep 0.02; done; read code; exit $code`,
		"one that stops outright": `stty -isig -icanon; echo ready; dd bs=1 count=1 status=none >/dev/null; kill -STOP $$; read code; exit $code`,
		"one that stops later than its parent, as a pager does": `sh -c 'trap "late=1" TSTP CONT; echo ready; until [ "$late" ]; do :; done
			sleep 0.3; kill -STOP $$; read code; exit $code'; exit $?`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newFakeEmulator(t)
			wait := w.start(script)
			w.expect("ready")
			w.press("\x1a")
			w.press("7\n")
			if code := wait(); code != 7 {
				t.Errorf("the exit code is %d, want the 7 that was typed", code)
			}
		})
	}
}

func TestForegroundKeepsShellJobControl(t *testing.T) {
	w := newFakeEmulator(t)
	wait := w.start(`PS1='prompt>' exec sh -i`)
	w.expect("prompt>")
	w.press("sh -c 'echo started $((6*7)); read line; exit $line'\r")
	w.expect("started 42")
	w.press("\x1a")
	w.expect("prompt>")
	w.press("jobs\r")
	w.expect("Stopped")
	w.expect("prompt>")
	w.press("fg\r")
	w.expect("read line")
	w.press("7\r")
	w.expect("prompt>")
	w.press("exit $?\r")
	if code := wait(); code != 7 {
		t.Errorf("the exit code is %d, want 7", code)
	}
}
