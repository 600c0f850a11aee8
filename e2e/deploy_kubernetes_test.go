//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// This test runs the manual's steps against an API server, and plays the kubelet itself.
func TestKubernetesManifestsWithAPIServer(t *testing.T) {
	c := newCluster(t)
	c.serveHTTPS("example.com", testnet.TextHandler("an example\n"))
	c.serveHTTPS("api.anthropic.com", reportRealKey)

	c.writeFile("claude.key", realKey+"\n")
	c.run(strictKubectl("") + manualSnippet(t, "guides/kubernetes.md", "Starting the filter"))
	c.run("kubectl create serviceaccount default")
	inFilter := c.startFilter()

	start := manualSnippet(t, "guides/kubernetes.md", "Starting a sandbox")
	c.run(strictKubectl(inFilter) + start)
	assert.Contains(t, c.runJob(), "an example", "has the real key: true")
	c.eventually(inFilter+"sandstile log example", "api.anthropic.com/v1/models")
	if session := kubeGet[map[string][]byte](c, "secret/example-session", ".data"); strings.Contains(string(session["environment.json"]), realKey) {
		t.Error("the sandbox's Secret holds the real key")
	}

	for name, test := range map[string]func(*testing.T, cluster){
		"PodSecurity": testPodSecurity, "NetworkPolicies": testNetworkPolicies, "Discovery": testPrometheusDiscovery, "Overlay": testKustomizeOverlay,
	} {
		t.Run(name, func(t *testing.T) { test(t, cluster{c.forSubtest(t)}) })
	}

	// The first line of the start snippet defines a shell function, which the end snippet also uses.
	definition, _, _ := strings.Cut(start, "\n")
	c.run(strictKubectl(inFilter)+definition+"\n"+manualSnippet(t, "guides/kubernetes.md", "Ending a sandbox"), `"example-session" deleted`)
}

// strictKubectl returns the start of a script that ends at any failure, and at any warning of kubectl.
// Since `kubectl exec` would need a kubelet, the script runs such commands after the prefix inFilter.
func strictKubectl(inFilter string) string {
	return `set -e
kubectl() {
	case $* in
	"-n sandstile exec deploy/sandstile -- "*) shift 5; ` + inFilter + `"$@" ;;
	*) command kubectl --warnings-as-errors "$@" ;;
	esac
}
`
}

// startFilter runs the Deployment's pod until its probes pass, and returns the containerPrefix of
// its container.
func (c cluster) startFilter() string {
	c.run(c.createPodScript("filter", "deploy/sandstile", ""))
	spec := kubeGet[podSpec](c, "pod/filter", ".spec")
	c.createVolumes("filter", spec)
	container := spec.Containers[0]
	prefix := c.containerPrefix("filter", spec, container)
	c.run(prefix+"sandstile check", "/etc/sandstile/config.yaml is valid", "Credentials: 1")
	ready := prefix + shellQuote(container.ReadinessProbe.Exec.Command...)
	c.runFailing(ready, "no serve is running")

	c.startDaemon("filter", prefix+container.commandLine())
	c.eventually(ready)
	const address = "10.244.0.2"
	c.run(`kubectl patch pod/filter --subresource=status -p '{"status": {"podIP": "` + address + `"}}'`)
	for _, probe := range []struct{ Path, Port string }{container.StartupProbe.HTTPGet, container.LivenessProbe.HTTPGet} {
		c.run(fmt.Sprintf("curl -fsS http://%s:%d%s", address, container.port(probe.Port), probe.Path), "ok")
	}
	c.runFailing("curl -sS http://"+address+":3129/healthz", "(7)") // Error 7 means that curl could not connect.
	return prefix
}

// runJob runs the containers of the example Job one after another, and returns their output.
func (c cluster) runJob() (output string) {
	c.run(c.createPodScript("sandbox", "job/example", ""))
	spec := kubeGet[podSpec](c, "pod/sandbox", ".spec")
	c.createVolumes("sandbox", spec)
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		// These pods have no network of their own to verify. TestKubelet runs the Job unchanged.
		container.Command = slices.DeleteFunc(container.Command, func(word string) bool {
			return word == "--verify" || strings.HasPrefix(word, "--probe=")
		})
		output += c.run(c.containerPrefix("sandbox", spec, container) + container.commandLine())
	}
	return output
}

func testPodSecurity(t *testing.T, c cluster) {
	for change, reason := range map[string]string{
		`"hostNetwork": true`:                         "host namespaces",
		`"securityContext": {"runAsUser": 0}`:         "runAsUser=0",
		`"securityContext": {"seccompProfile": null}`: "seccompProfile",
	} {
		c.runFailing(c.createPodScript("bad", "job/example", change), `violates PodSecurity "restricted:latest"`, reason)
	}
	for _, pod := range []string{"pod/filter", "pod/sandbox"} {
		if paths := c.run("kubectl get " + pod + " -o 'jsonpath={..mountPath}'"); strings.Contains(paths, "serviceaccount") {
			t.Errorf("%s gets a service account's token: %s", pod, paths)
		}
	}
}

func testPrometheusDiscovery(t *testing.T, c cluster) {
	c.writeFile("prometheus.yml", "global: {scrape_interval: 250ms}\n"+
		strings.Replace(manualSnippet(t, "guides/monitoring.md", "In Kubernetes"), "role: pod", "role: pod, kubeconfig_file: "+c.home+"/.kube/config", 1))
	c.startDaemon("prometheus", "prometheus --config.file=prometheus.yml --web.listen-address=127.0.0.1:9090")
	c.eventually(`promtool query instant http://127.0.0.1:9090 'sandstile_ready{job="sandstile", instance="sandstile"}' | grep '=> 1'`)
	c.run(`promtool query instant http://127.0.0.1:9090 'count(up)'`, "=> 1 ")
}

func testKustomizeOverlay(_ *testing.T, c cluster) {
	c.writeFile("team/kustomization.yaml", "namespace: team\nresources: [../deploy/kubernetes]\n")
	c.run("kubectl apply --warnings-as-errors -k team && kubectl -n team get deploy/sandstile networkpolicy/deny-all")
	c.run("kubectl get namespace/team --show-labels", "enforce=restricted")
}
