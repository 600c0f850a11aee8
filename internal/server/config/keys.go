package config

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
)

// A loader fills a Config from one file.
type loader struct {
	Config
	ruleCount int
	badRules  badRules
	tunnels   []ruleEntry // kept until the credentials are read
}

// parse returns the configuration that text describes. Errors name path, and relative paths start at it.
func parse(path, text string) (Config, error) {
	l := &loader{Config: defaults()}
	l.File = path
	root, err := parseYAML(path, text)
	if err != nil {
		return Config{}, err
	}
	// A bad rule does not stop the reading, so it may be followed by another kind of mistake.
	readErr := l.fileReader()(root)
	l.checkTunnels()
	if err := errors.Join(readErr, l.badRules.err()); err != nil {
		return Config{}, err
	}
	if err := l.checkEnvCredentials(root); err != nil {
		return Config{}, err
	}
	l.warnOfShadowedRules()
	return l.Config, nil
}

// fileReader lists every key of the file. The keys are read in this order, which matters: backends are
// checked against reserved, rules and credentials against both, and default_session refers to credentials.
func (l *loader) fileReader() reader {
	return mapping(
		key{"listen", scalar(&l.Listen, parseAddress)},
		key{"admin", scalar(&l.Admin, parseAddress)},
		key{"admin_hosts", scalarList(&l.AdminHosts, parseAdminHost)},
		key{"admin_token_file", scalar(&l.AdminTokenFile, l.parsePath)},
		key{"metrics", scalar(&l.Metrics, parseAddress)},
		key{"sandbox_network", oneOrList(appendScalar(&l.SandboxNetwork, ParseSandboxRange))},
		key{"direct", mapping(
			key{"http", scalar(&l.DirectHTTP, parseAddress)},
			key{"https", scalar(&l.DirectHTTPS, parseAddress)},
		)},
		key{"hold", scalar(&l.Hold, parseDuration)},
		key{"retention", scalar(&l.Retention, parseRetention)},
		key{"token_budget", scalar(&l.TokenBudget, api.ParseBudget)},
		key{"reserved", l.readReserved},
		key{"upstream", mapping(
			key{"proxy", scalar(&l.UpstreamProxy, parseProxyURL)},
			key{"proxy_password_file", scalar(&l.ProxyPasswordFile, l.parsePasswordFile)},
			key{"by_name", scalar(&l.UpstreamByName, l.parseByName)},
			key{"no_proxy", oneOrList(scalarFunc(l.addNoProxy))},
			key{"ca_file", scalar(&l.UpstreamCAFile, l.parsePath)},
			key{"backends", list(l.readBackend)},
		)},
		key{"allow", oneOrList(l.ruleReader(allowlist.Allow, &l.Allow))},
		key{"deny", oneOrList(l.ruleReader(allowlist.Deny, &l.Deny))},
		key{"include", oneOrList(l.readInclude)},
		key{"dns", mapping(
			key{"servers", scalarList(&l.DNSServers, parseDNSServer)},
			key{"listen", scalar(&l.DNSListen, parseAddress)},
		)},
		key{"credentials", l.readCredentials},
		key{"default_session", mapping(
			key{"allow", oneOrList(l.ruleReader(allowlist.Allow, &l.DefaultSession.Allow))},
			key{"hold", scalar(&l.DefaultSession.Hold, optional(parseDuration))},
			key{"credentials", scalarList(&l.DefaultSession.Credentials, l.parseCredentialName)},
			key{"inspect", scalar(&l.DefaultSession.Inspect, optional(parseBool))},
			key{"token_budget", scalar(&l.DefaultSession.TokenBudget, api.ParseBudget)},
			key{"models", modelsReader(&l.DefaultSession.Models)},
		)},
		key{"notify", mapping(
			key{"command", l.commandReader(&l.NotifyCommand)},
		)},
		key{"agents", l.readAgents},
		key{"sandbox", l.sandboxReader()},
		key{"push", mapping(
			key{"automatic", mapping(
				key{"own_pull_requests", scalar(&l.AutomaticPush.OwnPullRequests, parseBool)},
				key{"trusted_bots", scalarList(&l.AutomaticPush.TrustedBots, parseBot)},
			)},
		)},
		key{"limits", mapping(
			key{"connections", scalar(&l.Limits.Connections, parseCount)},
			key{"memory", scalar(&l.Limits.Memory, sizeAtLeast(1))},
			key{"total_memory", scalar(&l.Limits.TotalMemory, sizeAtLeast(16))},
			key{"disk", scalar(&l.Limits.Disk, sizeAtLeast(1))},
			key{"pending", scalar(&l.Limits.Pending, parseCount)},
			key{"records", scalar(&l.Limits.Records, parseCount)},
			key{"idle", scalar(&l.Limits.Idle, parsePositiveDuration)},
		)},
	)
}

func (l *loader) readReserved(v value) error {
	var prefixes []netip.Prefix
	err := scalarList(&prefixes, parseRange)(v)
	l.Guard = l.Guard.With("reserved in the configuration", prefixes...)
	return err
}

// readCredentials replaces the credentials that were found in the environment, even if the list is empty.
func (l *loader) readCredentials(v value) error {
	l.Credentials = nil
	return list(l.readCredential)(v)
}

func (l *loader) readCredential(v value) error {
	var d inject.Definition
	read := mapping(
		key{"name", scalar(&d.Name, parseString)},
		key{"profile", scalar(&d.Profile, parseString)},
		key{"repositories", oneOrList(appendScalar(&d.Repositories, parseString))},
		key{"base_url", scalar(&d.BaseURL, parseString)},
		key{"region", scalar(&d.Region, parseString)},
		key{"project", scalar(&d.Project, parseString)},
		key{"models", modelsReader(&d.Models)},
		key{"api", scalar(&d.API, parseString)},
		key{"host", scalar(&d.Host, parseString)},
		key{"basic", basicReader(&d.BasicUser)},
		key{"header", scalar(&d.Header, parseString)},
		key{"format", scalar(&d.Format, parseString)},
		key{"routes", scalarList(&d.Routes, parseString)},
		key{"headers", stringMap(&d.Headers)},
		key{"stand_in_env", scalar(&d.StandInEnv, parseStandInVariable)},
		key{"env", scalar(&d.Source.Env, parseString)},
		key{"file", scalar(&d.Source.File, l.parsePath)},
		key{"command", l.commandReader(&d.Source.Command)},
		key{"renew", l.commandReader(&d.Source.Renew)},
		key{"aws_profile", scalar(&d.Source.AWSProfile, parseString)},
		key{"refresh", scalar(&d.Source.Refresh, parsePositiveDuration)},
	)
	if err := read(v); err != nil {
		return err
	}
	if err := d.Validate(); err != nil {
		return v.errorf("%v", err)
	}
	if err := l.checkCredentialHosts(d); err != nil {
		return v.errorf("%v", err)
	}
	if l.hasCredential(d.Name) {
		return v.errorf("there is a credential named %q already", d.Name)
	}
	l.Credentials = append(l.Credentials, d)
	return nil
}

// basicReader returns a reader for the user of Basic authentication.
func basicReader(user *string) reader {
	return func(v value) error {
		if _, password := findPair(v.node, "password"); password != nil {
			return v.errorf("leave the password out: it comes from the credential's env, file or command")
		}
		if err := mapping(key{"user", scalar(user, parseString)})(v); err != nil || *user != "" {
			return err
		}
		return v.errorf("name the user, like basic: {user: x-access-token}")
	}
}

// commandReader returns a reader for a program and its arguments. It makes the program absolute if
// that is a path, and expands ~/ in the arguments.
func (l *loader) commandReader(command *[]string) reader {
	return scalarList(command, func(arg string) (string, error) {
		slashed := filepath.ToSlash(arg)
		isProgram := len(*command) == 0
		if isProgram && strings.Contains(slashed, "/") || strings.HasPrefix(slashed, "~/") {
			return l.parsePath(arg)
		}
		return arg, nil
	})
}

func (l *loader) parseCredentialName(name string) (string, error) {
	if l.hasCredential(name) {
		return name, nil
	}
	for _, d := range EnvCredentials() {
		if d.Name == name {
			return "", fmt.Errorf("there is no credential %q: define it under credentials, or leave that key out and set %s", name, d.Source.Env)
		}
	}
	return "", fmt.Errorf("there is no credential %+.80q: define it under credentials", name)
}

// parsePath returns an absolute path. A relative path starts at the configuration file's folder, and ~ is
// the home folder.
func (l *loader) parsePath(path string) (string, error) {
	if path == "" {
		return "", errors.New("the path is empty")
	}
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path)+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(l.File), path)
	}
	return filepath.Abs(path)
}
