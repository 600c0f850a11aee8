package cmdline

import (
	"slices"
	"strings"
)

// CodexSettings holds what a command line of Codex says about the settings that Codex will load.
type CodexSettings struct {
	// Flags add or select settings, and every subcommand accepts them.
	Flags []string
	// Folder is where Codex will work, or "" for the current folder.
	Folder string
	// IgnoresUserConfig is set if Codex will not read the settings in its home.
	IgnoresUserConfig bool
}

// ParseCodexSettings reads Codex's arguments. It reports false if they start no conversation.
func ParseCodexSettings(args []string) (CodexSettings, bool) {
	c := Codex.parse(args)
	selecting, _ := c.flags.partition("--config", "--profile", "--enable", "--disable")
	settings := CodexSettings{Flags: selecting.words(), IgnoresUserConfig: c.flags.has("--ignore-user-config")}
	folders, _ := c.flags.partition("--cd")
	for _, f := range folders {
		settings.Folder = f.value()
	}
	return settings, !c.otherCommand && !c.flags.has("--help", "--version")
}

// value returns the value of a flag that takes one, whether or not it is attached.
func (f flag) value() string {
	if len(f.words) > 1 {
		return f.words[1]
	}
	attached, isLong := strings.CutPrefix(f.words[0], f.name)
	if !isLong {
		attached = attached[len("-C"):]
	}
	return strings.TrimPrefix(attached, "=")
}

// AppendFlags adds flags after those in args, so that they take precedence.
func AppendFlags(args, added []string) []string {
	end := slices.Index(args, "--")
	if end < 0 {
		end = len(args)
	}
	return slices.Concat(args[:end], added, args[end:])
}
