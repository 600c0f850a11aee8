// Package toolset forwards to package tools.
package toolset

import "github.com/sandstile/sandstile/internal/review/tools"

// Listed returns [tools.Allowed].
func Listed() []string { return tools.Allowed() }
