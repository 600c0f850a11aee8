package cmdline

import "slices"

// Find returns those of args that make up the flags with these names, with their values.
func (g *Grammar) Find(args []string, names ...string) []string {
	found, _ := g.parse(args).flags.partition(names...)
	return found.words()
}

// Value returns the last value that args give to a flag, or "".
func (g *Grammar) Value(args []string, name string) (value string) {
	found, _ := g.parse(args).flags.partition(name)
	for _, f := range found {
		value = f.value()
	}
	return value
}

// HasOtherCommand reports whether args have a subcommand that involves no conversation.
func (g *Grammar) HasOtherCommand(args []string) bool { return g.parse(args).otherCommand }

// AppendFlags adds flags after those in args, so that they take precedence.
func AppendFlags(args, added []string) []string {
	end := slices.Index(args, "--")
	if end < 0 {
		end = len(args)
	}
	return slices.Concat(args[:end], added, args[end:])
}
