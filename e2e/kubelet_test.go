//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestKubelet(t *testing.T) {
	w := newCluster(t).addWorker()
	w.host("example.com", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "an example") })
	w.host("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "has the real key:", r.Header.Get("X-Api-Key") == realKey)
	})
	w.importImage("sandstile:latest", "add sandstile; install -Dm644 ~/system-roots.pem etc/ssl/certs/ca-certificates.crt", "sandstile")
	w.importImage("buildpack-deps:bookworm-curl", "add curl; add socat", "sh")

	w.write("claude.key", realKey+"\n")
	w.run("set -e\n" + recipeIn(t, "guides/kubernetes.md", "Starting the filter"))
	// The cluster has no DNS.
	w.run(fmt.Sprintf(`kubectl patch deploy/sandstile -p '{"spec": {"template": {"spec": {"hostAliases": [
		{"ip": "%s", "hostnames": ["example.com"]}, {"ip": "%s", "hostnames": ["api.anthropic.com"]}]}}}}'`, w.Addr("example.com"), w.Addr("api.anthropic.com")))
	w.run("kubectl rollout status deploy/sandstile --timeout=3m || { kubectl get events; false; }")
	w.run("set -e\n" + recipeIn(t, "guides/kubernetes.md", "Starting a sandbox"))
	w.startSandbox("other", "sh", "-c", listenScript)
	w.startSandbox("own", "sh", "-c", "sleep 3600")
	w.background("node", listenScript)
	w.eventually(plainly + "true")
	w.eventually("kubectl exec job/other -c agent -- netstat -lntu | grep -c :8000", "3")

	t.Run("WithNoPolicyTheJobRefuses", func(t *testing.T) { testUnenforced(t, w.within(t)) })
	t.Run("WithNoPolicyExecClosesIPv6", func(t *testing.T) { testNeighbours(t, w.within(t), false) })
	if *full { // kube-router takes minutes to build
		w.enforcePolicies()
		w.run(underExec + "--probe 1.1.1.1:443 -- true") // which waits for the policies
		t.Run("WithPoliciesTheJobRuns", func(t *testing.T) { testEnforcedJob(w.within(t)) })
		t.Run("WithPoliciesNoNeighbourIsReached", func(t *testing.T) { testNeighbours(t, w.within(t), true) })
	}
}

func (w worker) within(t *testing.T) worker {
	return worker{cluster{w.cluster.within(t)}, w.files, w.inside}
}

// startSandbox makes a Job like the example, with another command.
func (w worker) startSandbox(name string, command ...string) {
	w.t.Helper()
	changes := fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"template": {"spec": {"containers": [
		{"name": "agent", "command": %s, "args": ["echo", "the command runs"]}]}}}}`, name, assert.Must(json.Marshal(command))(w.t))
	w.run("kubectl patch --local -f deploy/kubernetes/example/job.yaml -o json -p " + shellWords(changes) + " | kubectl create -f -")
}

func testUnenforced(t *testing.T, w worker) {
	w.eventually("kubectl logs job/example -c agent", "Checking again", "probe is open")

	// The Job would go on for two minutes. One with less patience shows how that ends.
	command := kubeGet[podSpec](w.cluster, "job/example", ".spec.template.spec").Containers[0].Command
	w.startSandbox("impatient", append([]string{command[0], command[1], "--wait=0s"}, command[2:]...)...)
	w.eventually("kubectl get job/impatient -o 'jsonpath={.status.conditions[*].type}'", "Failed")
	logs := w.run("kubectl logs job/impatient -c agent; kubectl logs job/example -c agent",
		"10.96.0.1:443 answers without the filter", "open     gateway", "the command was not started")
	if strings.Contains(logs, "the command runs") || strings.Contains(logs, "an example") {
		t.Errorf("a command ran:\n%s", logs)
	}
}

func testEnforcedJob(w worker) {
	w.run("kubectl delete job/example && kubectl apply -k deploy/kubernetes/example")
	w.run("kubectl wait --for=condition=complete --timeout=150s job/example; kubectl logs job/example -c agent",
		"condition met", "passed every check", "an example", "has the real key: true")
}

// listenScript prints what comes to port 8000, over IPv4 or IPv6.
const listenScript = "socat -u TCP6-LISTEN:8000,fork - & socat -u UDP6-RECV:8000,ipv6only - & socat -u UDP4-RECV:8000 -"

// The two ways to run a command in the sandbox "own", whose first process does not go through exec.
const (
	plainly   = "kubectl exec job/own -c agent -- "
	underExec = plainly + "/opt/sandstile/sandstile exec --from /run/session "
)

// linkLocal returns the address of an interface as a pod writes it.
func (w worker) linkLocal(inside, link string) string {
	return strings.TrimSpace(w.run(inside + "ip -6 -o address show dev " + link + ` scope link | sed 's|.*inet6 \([^/]*\)/.*|[\1%eth0]|'`))
}

// testNeighbours sends a line in each way to another sandbox and to the node, under exec and without it.
func testNeighbours(t *testing.T, w worker, enforced bool) {
	other, node := w.linkLocal("kubectl exec job/other -c agent -- ", "eth0"), w.linkLocal(w.inside, "cni0")
	toAll := []string{"UDP6-SENDTO:[ff02::1%eth0]", "UDP4-SENDTO:224.0.0.1", "UDP4-SENDTO:255.255.255.255", "UDP4-SENDTO:10.244.0.255"}
	ways := map[string][]string{ // by the command that shows what arrived
		"kubectl logs job/other -c agent": append([]string{"TCP6:" + other, "UDP6-SENDTO:" + other}, toAll...),
		"cat node.log":                    append([]string{"TCP6:" + node, "UDP6-SENDTO:" + node, "UDP4-SENDTO:10.244.0.1"}, toAll...),
	}
	for arrived, targets := range ways {
		var present, absent []string
		for _, through := range []string{underExec + "-- ", plainly} {
			var script []string
			for _, target := range targets {
				line := fmt.Sprintf("enforced=%t exec=%t %s", enforced, through != plainly, target)
				script = append(script, fmt.Sprintf("echo '%s' | socat -u - '%s:8000,broadcast' || true", line, target))
				// The policies close IPv4, and only exec closes link-local IPv6.
				if isIPv6 := strings.Contains(target, "["); isIPv6 && through == plainly || !isIPv6 && !enforced {
					present = append(present, line)
				} else {
					absent = append(absent, line)
				}
			}
			w.run(through + "sh -c " + shellWords(strings.Join(script, "\n")))
		}
		w.eventually(arrived, present...)
		got := w.run(arrived)
		for _, line := range absent {
			if strings.Contains(got, line) {
				t.Errorf("%s shows %q", arrived, line)
			}
		}
	}

	w.wantFailure(plainly + "curl -gsS http://" + w.linkLocal("kubectl exec deploy/sandstile -- ", "eth0") + ":9464/metrics")
	w.eventually("kubectl logs deploy/sandstile", "link-local address")
	w.wantFailure(plainly+"/opt/sandstile/sandstile verify --probe 1.1.1.1:443", "ipv6 is ")
}
