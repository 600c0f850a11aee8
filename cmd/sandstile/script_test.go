package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const realKey = "made-up-real-key-0123456789"

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"sandstile": main, "fetch": fetchMain})
}

// TestScripts runs the scripts in testdata. Each uses the program as a user would, in a new home
// with an empty environment. The default configuration file puts the server on a test network.
func TestScripts(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the scripts need signals and a POSIX shell")
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup:               func(env *testscript.Env) error { return setUpScript(t, env) },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start":      startProcess,
			"signal":     signalProcess,
			"eventually": waitForMatch,
			"eval-env":   evalEnv,
		},
	})
}

// processesKey is the key under which a script keeps the processes that it has started, by name.
type processesKey struct{}

func setUpScript(t *testing.T, env *testscript.Env) error {
	network := testnet.New(t)
	network.HTTPS("new.example.com", testnet.TextHandler("hello from new\n"))
	network.HTTPS("api.anthropic.com", fakeProvider)
	// This host finishes a response only once the request's path exists in the script's folder.
	network.HTTP("slow.example.com", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		for r.Context().Err() == nil {
			if _, err := os.Stat(filepath.Join(env.WorkDir, r.URL.Path)); err == nil {
				fmt.Fprintln(w, "finished")
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	network.HTTP("files.example.com", testnet.TextHandler("a file\n"))
	network.TCP("ssh.example.com", 22, func(conn *net.TCPConn) {
		fmt.Fprintln(conn, "banner")
		all, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "you sent %s", all)
	})
	network.SetAddrs("inside.example.com", "169.254.169.254")

	home := filepath.Join(env.WorkDir, "home")
	env.Setenv("HOME", home)
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	env.Setenv("REAL_KEY", realKey)
	env.Values[processesKey{}] = map[string]*exec.Cmd{}

	folder := filepath.Join(home, ".config", "sandstile")
	if runtime.GOOS == "darwin" {
		folder = filepath.Join(home, "Library", "Application Support", "sandstile")
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(folder, "roots.pem"), network.CA.PEM(), 0o600); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "config.yaml"), fmt.Appendf(nil,
		"listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\ndns: {servers: [%s]}\nupstream: {proxy: http://%s, ca_file: roots.pem}\n",
		network.DNSServer(), network.UpstreamProxy("http", nil).Host), 0o600)
}

// fakeProvider accepts only the real key, and echoes it.
func fakeProvider(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Api-Key") != realKey && r.Header.Get("Authorization") != "Bearer "+realKey {
		http.Error(w, "wrong key", http.StatusUnauthorized)
		return
	}
	fmt.Fprintf(w, "data: you sent %s\n\n", realKey)
}

// startProcess is the script command "start NAME ARGS...". It runs sandstile in the background, with
// its output in NAME.out and NAME.err. The process does not get the proxy variables that eval-env sets.
func startProcess(ts *testscript.TestScript, _ bool, args []string) {
	program, err := exec.LookPath("sandstile")
	ts.Check(err)
	cmd := exec.Command(program, args[1:]...) //nolint:noctx // the deferred function ends the process
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{"HOME", "PATH", "GORACE", "GOCOVERDIR", "ANTHROPIC_API_KEY"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	for suffix, into := range map[string]*io.Writer{".out": &cmd.Stdout, ".err": &cmd.Stderr} {
		file, err := os.Create(ts.MkAbs(args[0] + suffix))
		ts.Check(err)
		ts.Defer(func() { _ = file.Close() })
		*into = file
	}
	ts.Check(cmd.Start())
	ts.Value(processesKey{}).(map[string]*exec.Cmd)[args[0]] = cmd
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// signalProcess is the script command "signal NAME (TERM | KILL | HUP | none) [exit CODE]". It signals
// a process that start has run. With "exit", it then waits for the process and checks its exit code.
func signalProcess(ts *testscript.TestScript, _ bool, args []string) {
	cmd := ts.Value(processesKey{}).(map[string]*exec.Cmd)[args[0]]
	if signal, ok := map[string]os.Signal{"TERM": syscall.SIGTERM, "KILL": os.Kill, "HUP": syscall.SIGHUP}[args[1]]; ok {
		ts.Check(cmd.Process.Signal(signal))
	}
	if len(args) > 2 {
		_ = cmd.Wait()
		if got := fmt.Sprint(cmd.ProcessState.ExitCode()); got != args[3] {
			ts.Fatalf("%s ended with %s, want %s:\n%s", args[0], got, args[3], ts.ReadFile(args[0]+".err"))
		}
	}
}

// waitForMatch is the script command "eventually PATTERN FILE". It waits until the file matches.
func waitForMatch(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	deadline := time.Now().Add(assert.Timeout)
	for !pattern.MatchString(ts.ReadFile(args[1])) {
		if time.Now().After(deadline) {
			ts.Fatalf("no match for %s in %s:\n%s", args[0], args[1], ts.ReadFile(args[1]))
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// evalEnv is the script command "eval-env ARGS...". It has a real shell evaluate the output of
// "sandstile env ARGS...", and gives the script that shell's variables.
func evalEnv(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("sh", append([]string{"-ec", `script=$(sandstile env "$@"); eval "$script"; env`, "sh"}, args...)...))
	for line := range strings.Lines(ts.ReadFile("stdout")) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		ts.Setenv(name, value)
	}
}
