package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
)

// greet says where serve listens, which credentials it found and what to type
// next. A JSON log gets the facts as a line of its own.
func greet(d *server.Daemon, options server.Options) {
	c := options.Config
	var credentials []string
	for _, definition := range c.Credentials {
		credentials = append(credentials, fmt.Sprintf("%s (%s)", definition.Name, definition.Source))
	}
	if !isTerminal(os.Stderr) {
		options.Logger.Info("serving", zap.String("version", options.Version), zap.String("proxy", d.Proxy), zap.String("admin", d.Admin),
			zap.String("metrics", d.Metrics), zap.String("state", string(options.State)), zap.Strings("credentials", credentials))
	}

	banner := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	line := func(left, right string) {
		if right != "" {
			fmt.Fprintf(banner, "  %s\t%s\n", printable(left), printable(right))
		}
	}
	fmt.Fprintf(banner, "Sandstile %s is serving.\n\n", options.Version)
	line("proxy", d.Proxy)
	line("DNS", d.DNS)
	line("direct ports", strings.TrimSpace(d.DirectHTTP+" "+d.DirectHTTPS))
	line("sandbox network", strings.Trim(fmt.Sprint(c.SandboxNetwork), "[]"))
	line("relay", string(c.Relay))
	line("export", string(options.Export))
	line("admin API", d.Admin)
	if isTerminal(os.Stdout) { // a log may be read by others
		line("page", d.PageLink())
	}
	line("metrics", d.Metrics)
	line("credentials", cmp.Or(strings.Join(credentials, ", "), "none: set "+detectableVariables()))
	line("configuration", c.File)
	line("state", string(options.State))

	if !c.Sidecar { // whose user is in another container
		suggestFirstSteps(banner, line, options.State)
	}
	fmt.Fprintln(banner)
	_ = banner.Flush()
}

func suggestFirstSteps(banner io.Writer, line func(left, right string), folder state.Folder) {
	fmt.Fprint(banner, "\nIn another terminal:\n\n")
	if _, err := exec.LookPath("sandstile"); err != nil {
		line("go install ./cmd/sandstile", "# first, from the clone")
	}
	if usual, _ := state.Locate(""); folder != usual {
		fmt.Fprintf(banner, "  export %s=%s\n", stateVariable, printable(shellWord(string(folder))))
	}
	line(`eval "$(sandstile env)"`, "# send that shell through the proxy")
	line("sandstile ui", "# decide and watch in your browser")
	line("sandstile pending --watch", "# or decide here, with one key")
	line("sandstile log --follow", "# watch the Network list")
}

func detectableVariables() string {
	var variables []string
	for _, definition := range config.Detectable() {
		variables = append(variables, definition.Source.Env)
	}
	last := len(variables) - 1
	return strings.Join(variables[:last], ", ") + " or " + variables[last]
}
