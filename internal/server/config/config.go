// Package config reads the configuration file and files of rules, and saves credentials in the
// configuration. An error names the file and the line.
//
// Start with [Load]. To find or add a key, see keys.go, which lists them all.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/files/textfile"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server/session"
)

// A Config is a checked configuration with its defaults filled in. The manual describes the keys that
// its fields come from.
type Config struct {
	File     string // empty if there is no file
	Warnings []string

	Listen         string // without a default until the flags have been applied
	Admin          string
	AdminHosts     []allowlist.Host
	AdminTokenFile string
	Metrics        string

	// Relay and Sidecar have no keys. The caller sets them from flags.
	Relay                   loopback.HandoverFolder
	Sidecar                 bool
	SandboxNetwork          sidecar.Network
	DNSListen               string
	DirectHTTP, DirectHTTPS string

	Hold           time.Duration
	Retention      time.Duration
	TokenBudget    *int64
	DefaultSession session.Defaults
	Allow, Deny    []allowlist.Rule
	Guard          allowlist.Guard

	DNSServers        []netip.AddrPort
	UpstreamProxy     *url.URL
	ProxyPasswordFile string
	UpstreamByName    bool
	NoProxy           []string
	UpstreamCAFile    string
	Backends          allowlist.Backends // Guard knows them too

	Credentials   []inject.Definition
	Agents        agent.Set // the built-in ones too
	NotifyCommand []string
	Limits        Limits
	Sandbox       sandbox.Settings
	AutomaticPush patch.Automatic
}

// Limits are the keys under limits. Each one applies to a single session, except TotalMemory.
type Limits struct {
	Connections int
	Memory      int64
	TotalMemory int64 // zero unless it is configured, since its default depends on the machine
	Disk        int64
	Pending     int
	Records     int
	Idle        time.Duration
}

func defaults() Config {
	c := Config{
		Admin:     "127.0.0.1:3129",
		Hold:      30 * time.Second,
		Retention: 30 * duration.Day,
		Sandbox:   sandbox.DefaultSettings,
		Agents:    agent.Builtin(),
		Limits: Limits{
			Connections: filter.DefaultMaxConnections,
			Memory:      filter.DefaultMaxMemory,
			Disk:        1 << 30,
			Pending:     allowlist.DefaultMaxPending,
			Records:     5_000_000,
			Idle:        filter.DefaultIdle,
		},
	}
	c.addEnvCredentials()
	return c
}

func (c *Config) hasCredential(name string) bool {
	return slices.ContainsFunc(c.Credentials, func(d inject.Definition) bool { return d.Name == name })
}

// DefaultPath returns the path of sandstile/config.yaml in the platform's configuration folder.
func DefaultPath() (string, error) {
	folder, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for the configuration: %w", err)
	}
	return filepath.Join(folder, "sandstile", "config.yaml"), nil
}

// Load reads the file at path. If path is empty, it reads the file at [DefaultPath], which need not exist.
func Load(path string) (Config, error) {
	optional := path == ""
	if optional {
		var err error
		path, err = DefaultPath()
		if err != nil {
			return parse("", "") // Without a home folder there is no default file.
		}
	}
	text, err := textfile.Read(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return parse("", "")
	}
	if err != nil {
		return Config{}, fmt.Errorf("configuration: %w", err)
	}
	return parse(path, text)
}

// Reread reads c's file again. If there was none, it looks for the default one.
func (c Config) Reread() (Config, error) {
	if info, err := os.Stat(c.File); err == nil && !info.Mode().IsRegular() {
		return Config{}, fmt.Errorf("configuration: %s is no regular file, so it cannot be read twice", c.File)
	}
	return Load(c.File)
}

// CheckAddress fails unless address is a host and port to listen on.
func CheckAddress(address string) error {
	_, port, _ := net.SplitHostPort(address) // After an error, the port is empty.
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("%+.80q is no address to listen on: write host:port, like 127.0.0.1:3128", address)
	}
	return nil
}
