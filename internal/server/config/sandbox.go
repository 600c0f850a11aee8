package config

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// A SandboxKey is a key under sandbox. If a command has a flag of that name, the flag takes the same text.
type SandboxKey struct {
	Name string
	// Set parses the text into its field of the settings.
	Set func(*sandbox.Settings, string) error
}

// SandboxKeys returns all keys under sandbox.
func SandboxKeys() []SandboxKey {
	return []SandboxKey{
		sandboxKey("image", func(s *sandbox.Settings) *string { return &s.Image }, parseImage),
		sandboxKey("cpus", func(s *sandbox.Settings) *float64 { return &s.CPUs }, parseCPUs),
		sandboxKey("memory", func(s *sandbox.Settings) *int64 { return &s.Memory }, sizeAtLeast(32)),
		sandboxKey("pids", func(s *sandbox.Settings) *int { return &s.PIDs }, parseCount),
		sandboxKey("disk", func(s *sandbox.Settings) *int64 { return &s.Disk }, sizeAtLeast(32)),
		sandboxKey("idle", func(s *sandbox.Settings) *duration.Duration { return &s.Idle }, parseAPIDuration),
		sandboxKey("turn", func(s *sandbox.Settings) *duration.Duration { return &s.Turn }, parseAPIDuration),
		sandboxKey("store_every", func(s *sandbox.Settings) *duration.Duration { return &s.StoreEvery }, parseAPIDuration),
	}
}

func sandboxKey[T any](name string, field func(*sandbox.Settings) *T, parse func(string) (T, error)) SandboxKey {
	return SandboxKey{name, func(s *sandbox.Settings, text string) (err error) {
		*field(s), err = parse(text)
		return err
	}}
}

func (l *loader) sandboxReader() reader {
	var keys []key
	for _, k := range SandboxKeys() {
		keys = append(keys, key{k.Name, scalarFunc(func(text string) error { return k.Set(&l.Sandbox, text) })})
	}
	return mapping(keys...)
}

var imageName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._/:@-]*$`)

func parseImage(s string) (string, error) {
	if !imageName.MatchString(s) {
		return "", fmt.Errorf("%+.80q is no image's name, like node:24", s)
	}
	return s, nil
}

func parseCPUs(s string) (float64, error) {
	if n, err := strconv.ParseFloat(s, 64); err == nil && n >= 0.01 && n <= 1<<16 {
		return n, nil
	}
	return 0, fmt.Errorf("%+.40q is no number of processors, like 2 or 0.5", s)
}

// parseAPIDuration parses a positive duration into the type that the API's JSON uses.
func parseAPIDuration(s string) (duration.Duration, error) {
	d, err := parsePositiveDuration(s)
	return duration.Duration(d), err
}
