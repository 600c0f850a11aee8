package servecmd

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"text/tabwriter"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
)

// printBanner says where the server listens, which credentials it has found, and what to type
// next. If the log is JSON, it gets the main facts as a line of its own.
func printBanner(env *command.Env, srv *server.Server, options server.Options) {
	cfg := options.Config
	var credentials []string
	for _, definition := range cfg.Credentials {
		credentials = append(credentials, fmt.Sprintf("%s (%s)", definition.Name, definition.Source))
	}
	if !env.ErrIsTerminal {
		options.Logger.Info("serving", zap.String("version", options.Version), zap.String("proxy", srv.Proxy), zap.String("admin", srv.Admin),
			zap.String("metrics", srv.Metrics), zap.String("state", string(options.State)), zap.Strings("credentials", credentials))
	}

	banner := tabwriter.NewWriter(env.Out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(banner, "Sandstile %s is serving.\n\n", options.Version)
	printRow(banner, "proxy", srv.Proxy)
	printRow(banner, "DNS", srv.DNS)
	printRow(banner, "direct ports", strings.TrimSpace(srv.DirectHTTP+" "+srv.DirectHTTPS))
	printRow(banner, "sandbox network", strings.Trim(fmt.Sprint(cfg.SandboxNetwork), "[]"))
	printRow(banner, "relay", string(cfg.Relay))
	printRow(banner, "export", string(options.Export))
	printRow(banner, "admin API", srv.Admin)
	if env.OutIsTerminal { // The link signs its reader in, and other people may read a log.
		printRow(banner, "page", srv.PageLink())
	}
	printRow(banner, "metrics", srv.Metrics)
	printRow(banner, "credentials", cmp.Or(strings.Join(credentials, ", "), "none: set "+credentialVariables()))
	for _, backend := range cfg.Backends {
		printRow(banner, "backend", format.Backend(backend))
	}
	printRow(banner, "configuration", cfg.File)
	printRow(banner, "state", string(options.State))
	if !cfg.Sidecar { // A sidecar's user works in another container.
		printNextSteps(banner, options.State)
	}
	fmt.Fprintln(banner)
	_ = banner.Flush()
}

func printNextSteps(banner io.Writer, folder state.Folder) {
	fmt.Fprint(banner, "\nIn another terminal:\n\n")
	if _, err := exec.LookPath("sandstile"); err != nil {
		printRow(banner, "go install ./cmd/sandstile", "# first, from the clone")
	}
	if defaultFolder, _ := state.Locate(""); folder != defaultFolder {
		fmt.Fprintf(banner, "  export %s=%s\n", command.StateVariable, console.Escape(format.ShellWord(string(folder))))
	}
	printRow(banner, `eval "$(sandstile env)"`, "# send that shell through the proxy")
	printRow(banner, "sandstile ui", "# decide and watch in your browser")
	printRow(banner, "sandstile pending --watch", "# or decide here, with one key")
	printRow(banner, "sandstile log --follow", "# watch the Network list")
}

// printRow prints a row of two columns, unless its value is empty.
func printRow(banner io.Writer, label, value string) {
	if value != "" {
		fmt.Fprintf(banner, "  %s\t%s\n", console.Escape(label), console.Escape(value))
	}
}

// credentialVariables lists the variables in which the server looks for credentials, as "A, B or C".
func credentialVariables() string {
	var variables []string
	for _, definition := range config.EnvCredentials() {
		variables = append(variables, definition.Source.Env)
	}
	last := len(variables) - 1
	return strings.Join(variables[:last], ", ") + " or " + variables[last]
}
