package tools

import "strings"

const (
	// ServerName is the name under which the agents know this MCP server.
	ServerName = "sandstile"
	// NamePrefix is how the name of each of its tools starts in a model request.
	NamePrefix = "mcp__" + ServerName
)

// Allowed returns the tools that the model may be offered in a review, spelled as the filter expects
// them.
func Allowed() []string {
	// Codex offers these with any MCP server, and no setting removes them. They can reach only this
	// server's resources, and it has none.
	allowed := []string{"functions.list_mcp_resources", "functions.list_mcp_resource_templates", "functions.read_mcp_resource"}
	for _, name := range allowed {
		// Some models take no namespace.
		allowed = append(allowed, strings.TrimPrefix(name, "functions."))
	}
	for _, name := range []string{"list", "read", "search", "diff"} {
		// Claude Code uses the first spelling, and Codex the second.
		allowed = append(allowed, NamePrefix+"__"+name, NamePrefix+"."+name)
	}
	return allowed
}
