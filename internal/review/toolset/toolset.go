// Package toolset has the list of tools that the model may be offered in a review.
package toolset

// The names under which the agents know the server of package tools.
const (
	Server = "sandstile"
	Prefix = "mcp__" + Server
)

// Listed returns them, named as the filter does.
func Listed() []string {
	// Codex has these with any MCP server, and no setting takes them away. They
	// reach only the resources of ours, which has none.
	listed := []string{"functions.list_mcp_resources", "functions.list_mcp_resource_templates", "functions.read_mcp_resource"}
	for _, name := range listed {
		listed = append(listed, name[len("functions."):]) // for a model that takes no namespace
	}
	for _, name := range []string{"list", "read", "search", "diff"} {
		listed = append(listed, Prefix+"__"+name, Prefix+"."+name) // Claude Code's spelling, and Codex's
	}
	return listed
}
