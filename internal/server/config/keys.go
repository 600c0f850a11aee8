package config

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
)

const dnsPort = 53

// A loader fills a Config from one file.
type loader struct {
	Config
	rules int // so far
}

func parse(path string, text string) (Config, error) {
	l := &loader{Config: defaults()}
	l.File = path
	root, err := parseYAML(path, text)
	if err == nil {
		err = l.keys()(root)
	}
	if err == nil {
		err = l.checkTunnels()
	}
	if err != nil {
		return Config{}, err
	}
	l.warnOfShadowedRules()
	return l.Config, nil
}

// keys is the whole file. Its keys are read in this order, whatever theirs is.
func (l *loader) keys() reader {
	return mapping(
		key{"listen", one(&l.Listen, parseAddress)},
		key{"admin", one(&l.Admin, parseAddress)},
		key{"admin_hosts", many(&l.AdminHosts, parseAdminHost)},
		key{"admin_token_file", one(&l.AdminTokenFile, l.parsePath)},
		key{"metrics", one(&l.Metrics, parseAddress)},
		key{"sandbox_network", oneOrList(l.sandboxRange)},
		key{"direct", mapping(
			key{"http", one(&l.DirectHTTP, parseAddress)},
			key{"https", one(&l.DirectHTTPS, parseAddress)},
		)},
		key{"hold", one(&l.Hold, parseDuration)},
		key{"retention", one(&l.Retention, parseRetention)},
		key{"token_budget", one(&l.TokenBudget, api.ParseBudget)},
		key{"reserved", l.reserved},
		key{"allow", oneOrList(l.rule(allowlist.Allow, &l.Allow))},
		key{"deny", oneOrList(l.rule(allowlist.Deny, &l.Deny))},
		key{"include", oneOrList(l.include)},
		key{"dns", mapping(
			key{"servers", many(&l.DNSServers, parseDNSServer)},
			key{"listen", one(&l.DNSListen, parseAddress)},
		)},
		key{"upstream", mapping(
			key{"proxy", one(&l.UpstreamProxy, parseProxyURL)},
			key{"no_proxy", oneOrList(l.noProxy)},
			key{"ca_file", one(&l.UpstreamCAFile, l.parsePath)},
		)},
		key{"credentials", l.credentials},
		key{"default_session", mapping(
			key{"allow", oneOrList(l.rule(allowlist.Allow, &l.DefaultSession.Allow))},
			key{"hold", one(&l.DefaultSession.Hold, func(s string) (*time.Duration, error) {
				d, err := parseDuration(s)
				return &d, err
			})},
			key{"credentials", many(&l.DefaultSession.Credentials, l.parseCredentialName)},
			key{"inspect", one(&l.DefaultSession.Inspect, func(s string) (*bool, error) {
				on, err := parseSwitch(s)
				return &on, err
			})},
			key{"token_budget", one(&l.DefaultSession.TokenBudget, api.ParseBudget)},
		)},
		key{"notify", mapping(
			key{"command", l.notifyCommand},
		)},
		key{"sandbox", l.sandboxKeys()},
		key{"push", mapping(
			key{"automatic", mapping(
				key{"own_pull_requests", one(&l.AutomaticPush.OwnPullRequests, parseSwitch)},
				key{"trusted_bots", many(&l.AutomaticPush.TrustedBots, parseBot)},
			)},
		)},
		key{"limits", mapping(
			key{"connections", one(&l.Limits.Connections, parseCount)},
			key{"memory", one(&l.Limits.Memory, sizeFrom(1))},
			key{"total_memory", one(&l.Limits.TotalMemory, sizeFrom(16))},
			key{"disk", one(&l.Limits.Disk, sizeFrom(1))},
			key{"pending", one(&l.Limits.Pending, parseCount)},
			key{"records", one(&l.Limits.Records, parseCount)},
			key{"idle", one(&l.Limits.Idle, parsePositiveDuration)},
		)},
	)
}

func (l *loader) reserved(v value) error {
	var prefixes []netip.Prefix
	err := many(&prefixes, parseRange)(v)
	l.Guard = l.Guard.With("reserved in the configuration", prefixes...)
	return err
}

// noProxy also takes a whole value of NO_PROXY.
func (l *loader) noProxy(v value) error {
	var text string
	if err := one(&text, verbatim)(v); err != nil {
		return err
	}
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		if _, err := netip.ParsePrefix(item); err != nil {
			if strings.HasPrefix(item, ".") {
				item = "*" + item
			}
			rule, err := allowlist.ParseRule(item)
			if err != nil || rule.HasPath() || rule.Tool() != "" || strings.HasSuffix(item, ":*") {
				return v.errorf("an item is no name, address or range, like corp.example or 203.0.114.0/24")
			}
			if item = rule.String(); strings.HasSuffix(item, "]") {
				item = strings.Trim(item, "[]")
			}
		}
		l.NoProxy = append(l.NoProxy, item)
	}
	return nil
}

// credentials replaces those found in the environment, even if it lists none.
func (l *loader) credentials(v value) error {
	l.Credentials = nil
	return list(func(v value) error {
		var d inject.Definition
		if err := mapping(
			key{"name", one(&d.Name, verbatim)},
			key{"profile", one(&d.Profile, verbatim)},
			key{"host", one(&d.Host, verbatim)},
			key{"header", one(&d.Header, verbatim)},
			key{"format", one(&d.Format, verbatim)},
			key{"routes", many(&d.Routes, verbatim)},
			key{"headers", headers(&d.Headers)},
			key{"stand_in_env", one(&d.StandInEnv, parseStandInVariable)},
			key{"env", one(&d.Source.Env, verbatim)},
			key{"file", one(&d.Source.File, l.parsePath)},
			key{"command", many(&d.Source.Command, verbatim)},
			key{"refresh", one(&d.Source.Refresh, parsePositiveDuration)},
		)(v); err != nil {
			return err
		}
		if err := d.Validate(); err != nil {
			return v.errorf("%v", err)
		}
		if l.hasCredential(d.Name) {
			return v.errorf("there is a credential named %q already", d.Name)
		}
		if err := l.resolvePaths(d.Source.Command); err != nil {
			return v.errorf("%v", err)
		}
		l.Credentials = append(l.Credentials, d)
		return nil
	})(v)
}

func (l *loader) notifyCommand(v value) error {
	if err := many(&l.NotifyCommand, verbatim)(v); err != nil {
		return err
	}
	if err := l.resolvePaths(l.NotifyCommand); err != nil {
		return v.errorf("%v", err)
	}
	return nil
}

// resolvePaths changes a program that is a path, and arguments that start with ~/.
func (l *loader) resolvePaths(command []string) (err error) {
	for i, word := range command {
		if word = filepath.ToSlash(word); err == nil && (i == 0 && strings.Contains(word, "/") || strings.HasPrefix(word, "~/")) {
			command[i], err = l.parsePath(command[i])
		}
	}
	return err
}

func (l *loader) parseCredentialName(name string) (string, error) {
	if l.hasCredential(name) {
		return name, nil
	}
	for _, d := range Detectable() {
		if d.Name == name {
			return "", fmt.Errorf("there is no credential %q: define it under credentials, or leave that key out and set %s", name, d.Source.Env)
		}
	}
	return "", fmt.Errorf("there is no credential %+.80q: define it under credentials", name)
}

// parsePath starts a relative path at the configuration file, and ~ at the home.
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
