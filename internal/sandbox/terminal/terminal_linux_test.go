package terminal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const scriptVariable = "TERMINAL_TEST_SCRIPT"

// TestMain lets the test binary also act as the end in the container, when scriptVariable is set.
func TestMain(m *testing.M) {
	script, inside := os.LookupEnv(scriptVariable)
	if !inside {
		os.Exit(m.Run())
	}
	var code int
	var err error
	if len(os.Args) == 1 {
		code, err = Serve(os.Stdin, os.Stdout, exec.Command(os.Args[0], "sh", "-c", script)) //nolint:noctx // SIGHUP ends it.
	} else {
		code, err = Foreground(os.Args[1:])
	}
	if err != nil {
		panic(err)
	}
	os.Exit(code)
}

// childEnv returns the environment in which the test binary runs script under Serve.
func childEnv(t *testing.T, script string) []string {
	return []string{scriptVariable + "=" + script, "PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}
}

// A fakeEmulator plays the terminal emulator: it types keys into a Terminal and collects its output.
type fakeEmulator struct {
	pty
	*Terminal
	t      *testing.T
	mu     sync.Mutex
	output []byte
}

func newFakeEmulator(t *testing.T) *fakeEmulator {
	p, err := openPTY(windowSize{columns: 100, rows: 30})
	if err != nil {
		t.Fatal(err)
	}
	w := &fakeEmulator{pty: p, t: t}
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.output = append(w.output, p...)
			return len(p), nil
		}), p.master)
	})
	t.Cleanup(func() {
		p.hangUp()
		copying.Wait()
		_ = p.slave.Close()
	})
	w.Terminal, err = Open(p.slave, p.slave)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// start runs a script under Serve, and returns a function that waits for its exit code.
func (w *fakeEmulator) start(script string) func() int {
	cmd := exec.CommandContext(w.t.Context(), os.Args[0])
	cmd.Env = childEnv(w.t, script)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(cmd) }()
	return func() int {
		if err := <-ended; err != nil && !errors.As(err, new(*exec.ExitError)) {
			w.t.Fatal(err)
		}
		return cmd.ProcessState.ExitCode()
	}
}

func (w *fakeEmulator) press(keys string) {
	if _, err := w.master.WriteString(keys); err != nil {
		w.t.Fatal(err)
	}
}

// expect waits until want is displayed, and returns the output between the previous match and this
// one.
func (w *fakeEmulator) expect(want string) (before string) {
	w.t.Helper()
	assert.Eventually(w.t, strconv.Quote(want), func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		skipped, rest, found := bytes.Cut(w.output, []byte(want))
		if found {
			before, w.output = string(skipped), rest
		}
		return found
	})
	return before
}

func TestRunForwardsSizeKeysAndExitCode(t *testing.T) {
	w := newFakeEmulator(t)
	wait := w.start(`stty size; read a; trap 'stty size; exit 7' WINCH; echo "got $a"; while :; do sleep 0.02; done`)
	w.expect("30 100\r\n")
	w.press("hé\x7fi\r")
	w.expect("got hi\r\n")
	if err := w.resize(windowSize{columns: 61, rows: 17}); err != nil {
		t.Fatal(err)
	}
	w.expect("17 61\r\n")
	if code := wait(); code != 7 {
		t.Errorf("the exit code is %d, want 7", code)
	}
}

func TestCtrlCInterruptsTheProgram(t *testing.T) {
	w := newFakeEmulator(t)
	wait := w.start(`echo ready; exec sleep 60`)
	w.expect("ready")
	w.press("\x03")
	if code := wait(); code != 130 {
		t.Errorf("the exit code is %d, want 130", code)
	}
}

func TestClosingTerminalHangsUpProgram(t *testing.T) {
	w := newFakeEmulator(t)
	wait := w.start(`echo ready; exec sleep 60`)
	w.expect("ready")
	w.hangUp()
	if code := wait(); code != 129 {
		t.Errorf("the exit code is %d, want 129", code)
	}
}

func TestProgramDoesNotInheritIgnoredSignals(t *testing.T) {
	for name, want := range map[string]int{"HUP": 129, "INT": 130} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", `trap '' "$1"; exec "$0"`, os.Args[0], name)
			cmd.Env = childEnv(t, "kill -"+name+" $$")
			cmd.Stdin, _ = newFrameInput(t)
			if err := cmd.Run(); cmd.ProcessState.ExitCode() != want {
				t.Errorf("got %v, want the exit code %d", err, want)
			}
		})
	}
}

func TestNoticeStaysInTitleUntilCleared(t *testing.T) {
	w := newFakeEmulator(t)
	w.expect(pushTitle)
	w.SetNotice("first", false)
	w.SetNotice("", false)
	w.expect("\x1b]0;first\a" + popTitle + pushTitle)

	wait := w.start(`printf '\033]0;one\007'; read a; printf '\033]2;two\007\033[23;0tdone'`)
	w.expect("\x1b]0;one\a")
	w.SetNotice("1 pending", true)
	w.expect("\x1b]0;1 pending\a\a")
	w.press("\r")
	if before := w.expect("done"); before != "\r\n" {
		t.Errorf("%q passed during the notice", before)
	}
	wait()
	w.SetNotice("", false)
	w.expect("\x1b]0;two\a")
}

func TestCloseRestoresTerminalAfterCrash(t *testing.T) {
	w := newFakeEmulator(t)
	if code := w.start(`printf '\033[?1049h\033[?25l\033[?1000h\033]52;c;half'; kill -9 $$`)(); code != 137 {
		t.Errorf("the exit code is %d, want 137", code)
	}
	if err := errors.Join(w.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	w.expect("\x1b[?1000h\x1b[?1049l\x1b[?25h\x1b[?1000l")
	w.expect(popTitle)
	if settings, err := unix.IoctlGetTermios(int(w.slave.Fd()), unix.TCGETS); err != nil || settings.Lflag&unix.ECHO == 0 {
		t.Errorf("the terminal is still raw: %v", err)
	}

	w.press("next\n")
	var word string
	if _, err := fmt.Fscanln(w.slave, &word); word != "next" {
		t.Errorf("the next reader got %q, %v", word, err)
	}
}

func TestActivityCountsOnlyKeysAsInput(t *testing.T) {
	w := newFakeEmulator(t)
	wait := w.start(`stty raw -echo; echo ready; head -c 6 >/dev/null; echo answered; head -c 1 >/dev/null`)
	w.expect("ready")
	w.press("\x1b[1;1R")
	w.expect("answered")
	if input, output := w.Activity(); input || !output {
		t.Errorf("after an answer, input is %v and output %v", input, output)
	}
	w.press("x")
	wait()
	if input, _ := w.Activity(); !input {
		t.Error("a key is no input")
	}
	if input, output := w.Activity(); input || output {
		t.Errorf("after nothing, input is %v and output %v", input, output)
	}
}

func TestRunFiltersStderr(t *testing.T) {
	w := newFakeEmulator(t)
	if err := w.Run(exec.CommandContext(t.Context(), "sh", "-c", `printf 'a\033]52;c;x\007b\n' >&2`)); err != nil {
		t.Fatal(err)
	}
	w.expect("ab\r\n")
}

// newFrameInput returns an input for Serve that starts with a size frame, and the pipe's open write
// end.
func newFrameInput(t *testing.T) (io.Reader, *os.File) {
	in, frames, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = frames.Close(), in.Close() })
	if err := writeFrame(frames, windowSize{columns: 80, rows: 24}.frame()); err != nil {
		t.Fatal(err)
	}
	return in, frames
}

func TestServeFlushesOutputWithoutWaitingForChildren(t *testing.T) {
	in, _ := newFrameInput(t)
	var out strings.Builder
	code, err := Serve(in, &out, exec.CommandContext(t.Context(), "sh", "-c", `trap '' HUP; sleep 600 & echo $!; seq 30000`))
	var child int
	if _, err := fmt.Sscan(out.String(), &child); err != nil || child <= 1 || syscall.Kill(child, syscall.SIGKILL) != nil {
		t.Errorf("the child %d was not running: %v", child, err)
	}
	if code != 0 || err != nil || !strings.HasSuffix(out.String(), "\r\n30000\r\n") {
		t.Errorf("got %d, %v and %d bytes", code, err, out.Len())
	}
}

func TestServeHangsUpAProgramThatReadsNothing(t *testing.T) {
	in, frames := newFrameInput(t)
	go func() {
		defer frames.Close()
		for range 100 {
			_ = writeFrame(frames, frame{keysFrame, bytes.Repeat([]byte("a\n"), maxPayload/2)})
		}
	}()
	if code, err := Serve(in, io.Discard, exec.CommandContext(t.Context(), "sleep", "60")); code != 129 || err != nil {
		t.Errorf("got %d, %v, want 129", code, err)
	}
}

func TestServeReportsStartErrors(t *testing.T) {
	if _, err := Serve(strings.NewReader("plain text"), io.Discard, exec.CommandContext(t.Context(), "true")); !errors.Is(err, errBadFrame) {
		t.Errorf("without frames: got %v", err)
	}
	in, _ := newFrameInput(t)
	if _, err := Serve(in, io.Discard, exec.CommandContext(t.Context(), "no-such-program")); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("without a program: got %v", err)
	}
}
