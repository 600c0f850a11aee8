package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// These tests run commands in the test's own process, side by side. The scripts in
// cmd/sandstile/testdata run the whole program against a real server.

type result struct {
	code           int
	stdout, stderr string
}

// run runs a command line on c, whose output streams it sets.
func run(t *testing.T, c console.Console, commandLine string) result {
	var stdout, stderr strings.Builder
	c.Out, c.Err = &stdout, &stderr
	code := Run(t.Context(), &command.Env{Console: &c, Version: "v1.2.3"}, strings.Fields(commandLine))
	return result{code, stdout.String(), stderr.String()}
}

// fakeAdminAPI answers each route with its JSON, and returns the variables that point commands at it.
func fakeAdminAPI(t *testing.T, responses map[string]string) (environ []string) {
	mux := http.NewServeMux()
	for route, body := range responses {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return []string{"SANDSTILE_ADMIN_URL=" + server.URL, "SANDSTILE_ADMIN_TOKEN=made-up"}
}

func TestExitCodeTellsUsageErrorsFromFailures(t *testing.T) {
	t.Parallel()
	withoutToken := console.Console{Environ: fakeAdminAPI(t, nil)[:1]}
	for commandLine, want := range map[string]result{
		"--version":    {0, "sandstile v1.2.3\n", ""},
		"rules":        {1, "", "sandstile: SANDSTILE_ADMIN_URL is set, so set SANDSTILE_ADMIN_TOKEN too\n"},
		"rules remove": {2, "", "sandstile: give one ID, not 0\nRun `sandstile rules remove --help` for its usage.\n"},
	} {
		if got := run(t, withoutToken, commandLine); got != want {
			t.Errorf("%s: got %+v, want %+v", commandLine, got, want)
		}
	}
}

func TestHelpGoesToStdoutOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	if got := run(t, console.Console{}, "session --help"); got.code != 0 || got.stderr != "" || !strings.Contains(got.stdout, "Usage:") {
		t.Errorf("with --help: got %+v", got)
	}
	if got := run(t, console.Console{}, ""); got.code != 2 || got.stdout != "" || !strings.Contains(got.stderr, "Usage:") {
		t.Errorf("without a command: got %+v", got)
	}
}

func TestTableEscapesTextFromServer(t *testing.T) {
	t.Parallel()
	environ := fakeAdminAPI(t, map[string]string{
		"GET /v1/rules": `{"items":[{"id":"r_1","action":"allow","rule":"a.test\u001b[2J","scope":"always","source":"config"}]}`,
	})
	want := result{stdout: `ID   ACTION  RULE           SCOPE   SESSION  SOURCE
r_1  allow   a.test\x1b[2J  always  -        config
`}
	if got := run(t, console.Console{Environ: environ}, "rules"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestDiscardAsksOnlyOnTerminal(t *testing.T) {
	t.Parallel()
	environ := fakeAdminAPI(t, map[string]string{
		"GET /v1/sessions/shop":                  `{"id":"s_1","kept":true}`,
		"GET /v1/sessions/s_1/sandbox/inventory": `{"items":["2 changed files"]}`,
		"DELETE /v1/sessions/s_1/sandbox":        "",
	})
	for _, test := range []struct {
		isTerminal bool
		answer     string
		wantCode   int
	}{{true, "y\n", 0}, {true, "n\n", 1}, {false, "n\n", 0}} {
		c := console.Console{In: strings.NewReader(test.answer), InIsTerminal: test.isTerminal, ErrIsTerminal: test.isTerminal, Environ: environ}
		got := run(t, c, "discard shop")
		asked := strings.Contains(got.stderr, "2 changed files\nDiscard all of that? [y/N]")
		if got.code != test.wantCode || asked != test.isTerminal {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestLogPrintsDetailOfUnlistedRouteOnce(t *testing.T) {
	t.Parallel()
	environ := fakeAdminAPI(t, map[string]string{
		"GET /v1/sessions/default": `{"id":"s_1"}`,
		"GET /v1/sessions/s_1/requests": `{"items":[
			{"id":1,"reason":"route_not_listed","detail":"Add the route."},
			{"id":2,"reason":"route_not_listed","detail":"Add the route."},
			{"id":3,"reason":"denied","detail":"A rule denies it."}]}`,
	})
	got := run(t, console.Console{Environ: environ}, "log")
	assert.Contains(t, got.stdout, "  ^ Add the route.\n")
	if strings.Count(got.stdout, "  ^ ") != 1 {
		t.Errorf("got %+v, want one detail", got)
	}
}

func TestBackupRefusesToWriteToTerminal(t *testing.T) {
	t.Parallel()
	got := run(t, console.Console{OutIsTerminal: true, Environ: fakeAdminAPI(t, nil)}, "backup -")
	assert.Contains(t, got.stderr, "send stdout to a file")
}
