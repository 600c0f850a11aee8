//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// This test runs the manual's steps on a real node, first without and then with NetworkPolicies.
func TestKubelet(t *testing.T) {
	node := newCluster(t).addNode()
	node.serveHTTPS("example.com", testnet.TextHandler("an example\n"))
	node.serveHTTPS("api.anthropic.com", reportRealKey)
	node.importImage("sandstile:latest", "add sandstile; install -Dm644 ~/system-roots.pem etc/ssl/certs/ca-certificates.crt", "sandstile")
	node.importImage("buildpack-deps:bookworm-curl", "add curl; add socat", "sh")

	node.writeFile("claude.key", realKey+"\n")
	node.run("set -e\n" + manualSnippet(t, "guides/kubernetes.md", "Starting the filter"))
	// The cluster has no DNS.
	node.run(fmt.Sprintf(`kubectl patch deploy/sandstile -p '{"spec": {"template": {"spec": {"hostAliases": [
		{"ip": "%s", "hostnames": ["example.com"]}, {"ip": "%s", "hostnames": ["api.anthropic.com"]}]}}}}'`, node.Addr("example.com"), node.Addr("api.anthropic.com")))
	node.run("kubectl rollout status deploy/sandstile --timeout=3m || { kubectl get events; false; }")
	node.run("set -e\n" + manualSnippet(t, "guides/kubernetes.md", "Starting a sandbox"))
	node.startJob("other", "sh", "-c", listenScript)
	node.startJob("own", "sh", "-c", "sleep 3600")
	node.startOnNode("node", listenScript)
	node.eventually(inPod + "true")
	node.eventually("kubectl exec job/other -c agent -- netstat -lntu | grep -c :8000", "3")

	t.Run("WithNoPolicyTheJobRefuses", func(t *testing.T) { testJobRefusesWithoutPolicies(t, node.forSubtest(t)) })
	t.Run("WithNoPolicyExecClosesIPv6", func(t *testing.T) { testNeighbourTraffic(t, node.forSubtest(t), false) })
	// Only -full has kube-router, which takes minutes to build.
	if *full {
		node.enforcePolicies()
		node.run(inPodWithExec + "--probe 1.1.1.1:443 -- true") // This waits until the policies are enforced.
		t.Run("WithPoliciesTheJobRuns", func(t *testing.T) { testJobRunsWithPolicies(node.forSubtest(t)) })
		t.Run("WithPoliciesNoNeighbourIsReached", func(t *testing.T) { testNeighbourTraffic(t, node.forSubtest(t), true) })
	}
}

// startJob creates a Job like the example, with a different command.
func (node kubeNode) startJob(name string, command ...string) {
	node.t.Helper()
	changes := fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"template": {"spec": {"containers": [
		{"name": "agent", "command": %s, "args": ["echo", "the command runs"]}]}}}}`, name, assert.Must(json.Marshal(command))(node.t))
	node.run("kubectl patch --local -f deploy/kubernetes/example/job.yaml -o json -p " + shellQuote(changes) + " | kubectl create -f -")
}

func testJobRefusesWithoutPolicies(t *testing.T, node kubeNode) {
	node.eventually("kubectl logs job/example -c agent", "Checking again", "probe is open")

	// The example keeps checking for two minutes. A copy that does not wait shows how it would end.
	command := kubeGet[podSpec](node.cluster, "job/example", ".spec.template.spec").Containers[0].Command
	node.startJob("impatient", append([]string{command[0], command[1], "--wait=0s"}, command[2:]...)...)
	node.eventually("kubectl get job/impatient -o 'jsonpath={.status.conditions[*].type}'", "Failed")
	logs := node.run("kubectl logs job/impatient -c agent; kubectl logs job/example -c agent",
		"10.96.0.1:443 answers without the filter", "open     gateway", "the command was not started")
	if strings.Contains(logs, "the command runs") || strings.Contains(logs, "an example") {
		t.Errorf("a command ran:\n%s", logs)
	}
}

func testJobRunsWithPolicies(node kubeNode) {
	node.run("kubectl delete job/example && kubectl apply -k deploy/kubernetes/example")
	node.run("kubectl wait --for=condition=complete --timeout=150s job/example; kubectl logs job/example -c agent",
		"condition met", "passed every check", "an example", "has the real key: true")
}

// listenScript prints the data that arrives on port 8000, over IPv4 or IPv6.
const listenScript = "socat -u TCP6-LISTEN:8000,fork - & socat -u UDP6-RECV:8000,ipv6only - & socat -u UDP4-RECV:8000 -"

// These prefixes run a command in the Job "own", with and without `sandstile exec`. The first process
// of that Job does not go through exec.
const (
	inPod         = "kubectl exec job/own -c agent -- "
	inPodWithExec = inPod + "/opt/sandstile/sandstile exec --from /run/session "
)

// linkLocalAddress returns the link-local address of an interface, in the form in which a pod can
// dial it. The prefix selects the pod or node that has the interface.
func (node kubeNode) linkLocalAddress(prefix, link string) string {
	return strings.TrimSpace(node.run(prefix + "ip -6 -o address show dev " + link + ` scope link | sed 's|.*inet6 \([^/]*\)/.*|[\1%eth0]|'`))
}

// testNeighbourTraffic sends a line to another sandbox and to the node, by unicast, multicast and
// broadcast, both with and without `sandstile exec`. It checks which of the lines arrive.
func testNeighbourTraffic(t *testing.T, node kubeNode, enforced bool) {
	otherAddress := node.linkLocalAddress("kubectl exec job/other -c agent -- ", "eth0")
	nodeAddress := node.linkLocalAddress(node.prefix, "cni0")
	toAll := []string{"UDP6-SENDTO:[ff02::1%eth0]", "UDP4-SENDTO:224.0.0.1", "UDP4-SENDTO:255.255.255.255", "UDP4-SENDTO:10.244.0.255"}
	targetsByLog := map[string][]string{ // The key is the command that shows what arrived.
		"kubectl logs job/other -c agent": append([]string{"TCP6:" + otherAddress, "UDP6-SENDTO:" + otherAddress}, toAll...),
		"cat node.log":                    append([]string{"TCP6:" + nodeAddress, "UDP6-SENDTO:" + nodeAddress, "UDP4-SENDTO:10.244.0.1"}, toAll...),
	}
	for showLog, targets := range targetsByLog {
		var present, absent []string
		for _, prefix := range []string{inPodWithExec + "-- ", inPod} {
			var script []string
			for _, target := range targets {
				line := fmt.Sprintf("enforced=%t exec=%t %s", enforced, prefix != inPod, target)
				script = append(script, fmt.Sprintf("echo '%s' | socat -u - '%s:8000,broadcast' || true", line, target))
				// The policies close IPv4, and only exec closes link-local IPv6.
				isIPv6 := strings.Contains(target, "[")
				if isIPv6 && prefix == inPod || !isIPv6 && !enforced {
					present = append(present, line)
				} else {
					absent = append(absent, line)
				}
			}
			node.run(prefix + "sh -c " + shellQuote(strings.Join(script, "\n")))
		}
		node.eventually(showLog, present...)
		got := node.run(showLog)
		for _, line := range absent {
			if strings.Contains(got, line) {
				t.Errorf("%s shows %q", showLog, line)
			}
		}
	}

	node.runFailing(inPod + "curl -gsS http://" + node.linkLocalAddress("kubectl exec deploy/sandstile -- ", "eth0") + ":9464/metrics")
	node.eventually("kubectl logs deploy/sandstile", "link-local address")
	node.runFailing(inPod+"/opt/sandstile/sandstile verify --probe 1.1.1.1:443", "ipv6 is ")
}
