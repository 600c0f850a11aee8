//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const mcpOrigin = "https://mcp.example.com"

// mcpServerScript is a stdio MCP server that has no tools. It starts only if its argument, a shell
// command, succeeds.
const mcpServerScript = `eval "$1" >&2 || exit
while read -r line; do
	id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
	case $line in
	*'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"a","version":"1"}}' ;;
	*'"tools/list"'*) reply='"result":{"tools":[]}' ;;
	*) reply='"error":{"code":-32601,"message":"unknown method"}' ;;
	esac
	[ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id,$reply}
done`

// mcpServerSetting returns Codex's setting for a server that runs command, and without which Codex
// fails. The server must get its own env_vars, but no stand-in.
func mcpServerSetting(name, command string) string {
	return fmt.Sprintf(`mcp_servers.%s={command="sh", args=["-c", %q, "sh", %q], required=true, env_vars=["ONE", {name="TWO", source="local"}]}`,
		name, mcpServerScript, `[ "$ONE$TWO$OPENAI_API_KEY" = 12 ] && `+command)
}

func TestCodexMCPServersGoThroughFilter(t *testing.T) {
	a := newAgentFixture(t, codexAPIKey)
	a.serveHTTPS("mcp.example.com", testnet.TextHandler("hello"))
	a.run("sandstile allow mcp.example.com --always && git init -q repo && mkdir export && sandstile env --for-exec >export/environment.json")
	a.writeFile("sandbox/.codex/config.toml", mcpServerSetting("user", "node -e 'fetch(process.argv[1])' "+mcpOrigin+"/$LOGNAME/node")+
		fmt.Sprintf("\n[projects.%q]\ntrust_level = 'trusted'\n", a.home+"/repo"))
	a.writeFile("repo/.codex/config.toml", mcpServerSetting("repository", "python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' "+mcpOrigin+"/$LOGNAME/python"))
	turn := "codex exec -C repo -c " + shellQuote(mcpServerSetting("flag", "curl -fsS "+mcpOrigin+"/$LOGNAME/curl")) + " -- hi"

	// Codex passes LOGNAME on, so it tells the two runs apart.
	const variables = "export HOME=~/sandbox ONE=1 TWO=2 LOGNAME="
	a.run(inSession("default --home sandbox", variables+"env; "+turn), maskedAnswer)
	a.run(variables+"exec; sandstile exec --from export -- "+turn, maskedAnswer)
	for _, way := range []string{"/env", "/exec"} {
		a.eventually("sandstile log", mcpOrigin+way+"/node", mcpOrigin+way+"/python", mcpOrigin+way+"/curl")
	}
	a.run(inSession("default --home sandbox", variables+"env; codex exec --skip-git-repo-check --ignore-user-config hi"), maskedAnswer)
}

// testMCPServersInSandbox is a subtest of TestRealAgentsEditAndReviewInTheDefaultImage. The servers get
// no proxy variable there, and reach the filter because every name leads to it.
func testMCPServersInSandbox(m *machine) {
	m.serveHTTPS("mcp.example.com", testnet.TextHandler("hello"))
	m.run("cd shop && ONE=1 TWO=2 sandstile run --name mcp --allow mcp.example.com --env ONE --env TWO codex -- exec "+shellQuote(
		"-c", mcpServerSetting("curl", "curl -fsS "+mcpOrigin+"/curl"),
		"-c", mcpServerSetting("node", "node -e 'fetch(process.argv[1])' "+mcpOrigin+"/node"), toolOutput), maskedAnswer)
	m.run("sandstile log mcp", mcpOrigin+"/curl", mcpOrigin+"/node")
}
