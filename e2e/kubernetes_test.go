//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestKubernetes(t *testing.T) {
	c := newCluster(t)
	c.host("example.com", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "an example") })
	c.host("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "has the real key:", r.Header.Get("X-Api-Key") == realKey)
	})

	c.write("claude.key", realKey+"\n")
	c.run(strictly("") + recipeIn(t, "guides/kubernetes.md", "Starting the filter"))
	c.run("kubectl create serviceaccount default")
	inFilter := c.startFilter()

	start := recipeIn(t, "guides/kubernetes.md", "Starting a sandbox")
	c.run(strictly(inFilter) + start)
	assert.Contains(t, c.runJob(), "an example", "has the real key: true")
	c.eventually(inFilter+"sandstile log example", "api.anthropic.com/v1/models")
	if session := kubeGet[map[string][]byte](c, "secret/example-session", ".data"); strings.Contains(string(session["environment.json"]), realKey) {
		t.Error("the sandbox's Secret holds the real key")
	}

	for name, test := range map[string]func(*testing.T, cluster){
		"PodSecurity": testPodSecurity, "NetworkPolicies": testNetworkPolicies, "Discovery": testDiscovery, "Overlay": testOverlay,
	} {
		t.Run(name, func(t *testing.T) { test(t, cluster{c.within(t)}) })
	}

	definition, _, _ := strings.Cut(start, "\n")
	c.run(strictly(inFilter)+definition+"\n"+recipeIn(t, "guides/kubernetes.md", "Ending a sandbox"), `"example-session" deleted`)
}

// strictly returns the start of a script in which any failure or warning ends it,
// and in which kubectl's exec, which would need a kubelet, uses the given command.
func strictly(inFilter string) string {
	return `set -e
kubectl() {
	case $* in
	"-n sandstile exec deploy/sandstile -- "*) shift 5; ` + inFilter + `"$@" ;;
	*) command kubectl --warnings-as-errors "$@" ;;
	esac
}
`
}

// startFilter runs the Deployment's pod until its probes pass, and returns the
// command that enters it.
func (c cluster) startFilter() string {
	c.run(c.createPod("filter", "deploy/sandstile", ""))
	spec := kubeGet[podSpec](c, "pod/filter", ".spec")
	c.provideVolumes("filter", spec)
	container := spec.Containers[0]
	inside := c.enter("filter", spec, container)
	c.run(inside+"sandstile check", "/etc/sandstile/config.yaml is valid", "Credentials: 1")
	ready := inside + shellWords(container.ReadinessProbe.Exec.Command...)
	c.wantFailure(ready, "no serve is running")

	c.keepRunning("filter", inside+container.commandLine())
	c.eventually(ready)
	const address = "10.244.0.2"
	c.run(`kubectl patch pod/filter --subresource=status -p '{"status": {"podIP": "` + address + `"}}'`)
	for _, probe := range []struct{ Path, Port string }{container.StartupProbe.HTTPGet, container.LivenessProbe.HTTPGet} {
		c.run(fmt.Sprintf("curl -fsS http://%s:%d%s", address, container.port(probe.Port), probe.Path), "ok")
	}
	c.wantFailure("curl -sS http://"+address+":3129/healthz", "(7)") // could not connect
	return inside
}

// runJob runs the example's containers in turn, and returns what they printed.
func (c cluster) runJob() (output string) {
	c.run(c.createPod("sandbox", "job/example", ""))
	spec := kubeGet[podSpec](c, "pod/sandbox", ".spec")
	c.provideVolumes("sandbox", spec)
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		// These pods have no network of their own to check. TestKubelet runs the Job as it is.
		container.Command = slices.DeleteFunc(container.Command, func(word string) bool {
			return word == "--verify" || strings.HasPrefix(word, "--probe=")
		})
		output += c.run(c.enter("sandbox", spec, container) + container.commandLine())
	}
	return output
}

func testPodSecurity(t *testing.T, c cluster) {
	for change, reason := range map[string]string{
		`"hostNetwork": true`:                         "host namespaces",
		`"securityContext": {"runAsUser": 0}`:         "runAsUser=0",
		`"securityContext": {"seccompProfile": null}`: "seccompProfile",
	} {
		c.wantFailure(c.createPod("bad", "job/example", change), `violates PodSecurity "restricted:latest"`, reason)
	}
	for _, pod := range []string{"pod/filter", "pod/sandbox"} {
		if paths := c.run("kubectl get " + pod + " -o 'jsonpath={..mountPath}'"); strings.Contains(paths, "serviceaccount") {
			t.Errorf("%s gets a service account's token: %s", pod, paths)
		}
	}
}

type labelSelector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct{}
}

func (s labelSelector) selects(t *testing.T, labels map[string]string) bool {
	if len(s.MatchExpressions) > 0 {
		t.Fatal("this test cannot judge matchExpressions")
	}
	for key, value := range s.MatchLabels {
		if labels[key] != value {
			return false
		}
	}
	return true
}

type policyPeer struct {
	PodSelector, NamespaceSelector *labelSelector
	IPBlock                        *struct{ CIDR string }
}

type policyRule struct {
	From, To []policyPeer
	Ports    []struct {
		Protocol string
		Port     int // 0: any
	}
}

type networkPolicy struct {
	Spec struct {
		PodSelector     labelSelector
		PolicyTypes     []string
		Ingress, Egress []policyRule
	}
}

// podLabels has the labels of the namespace's pods, by their names.
type podLabels map[string]map[string]string

func (pods podLabels) describe(t *testing.T, peer policyPeer) []string {
	switch {
	case peer.IPBlock != nil:
		return []string{peer.IPBlock.CIDR}
	case peer.NamespaceSelector != nil:
		return []string{"namespace " + peer.NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"]}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(pods)), func(pod string) bool { return !peer.PodSelector.selects(t, pods[pod]) })
}

// openings lists all that the policies leave open for a pod in one direction.
func (pods podLabels) openings(t *testing.T, policies []networkPolicy, pod, direction string) (open []string) {
	isolated := false
	for _, policy := range policies {
		if !policy.Spec.PodSelector.selects(t, pods[pod]) || !slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		for _, rule := range map[string][]policyRule{"Ingress": policy.Spec.Ingress, "Egress": policy.Spec.Egress}[direction] {
			peers := slices.Concat(rule.From, rule.To)
			if len(peers) == 0 {
				open = append(open, fmt.Sprint("anyone ", rule.Ports))
			}
			for _, peer := range peers {
				for _, name := range pods.describe(t, peer) {
					open = append(open, fmt.Sprint(name, " ", rule.Ports))
				}
			}
		}
	}
	if !isolated {
		return []string{"everything"}
	}
	return slices.Sorted(slices.Values(open))
}

func testNetworkPolicies(t *testing.T, c cluster) {
	pods := podLabels{"unlabelled": nil}
	for _, pod := range []string{"filter", "sandbox"} {
		pods[pod] = kubeGet[map[string]string](c, "pod/"+pod, ".metadata.labels")
	}
	policies := kubeGet[[]networkPolicy](c, "networkpolicies", ".items")
	got := map[string][]string{}
	for pod := range pods {
		for _, direction := range []string{"Ingress", "Egress"} {
			if open := pods.openings(t, policies, pod, direction); len(open) > 0 {
				got[pod+" "+direction] = open
			}
		}
	}
	filter := kubeGet[podSpec](c, "pod/filter", ".spec").Containers[0]
	only := func(port string) string { return fmt.Sprintf(" [{TCP %d}]", filter.port(port)) }
	want := map[string][]string{
		"sandbox Egress": {"filter" + only("proxy")},
		"filter Ingress": {"namespace monitoring" + only("metrics"), "sandbox" + only("proxy")},
		"filter Egress":  {"0.0.0.0/0 [{TCP 0}]", "2000::/3 [{TCP 0}]", "namespace kube-system [{UDP 53} {TCP 53}]"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("what is open (-want +got):\n%s", diff)
	}

	service := kubeGet[struct {
		Selector map[string]string
		Ports    []struct {
			Port       int
			TargetPort string
		}
	}](c, "service/sandstile", ".spec")
	behind := pods.describe(t, policyPeer{PodSelector: &labelSelector{MatchLabels: service.Selector}})
	if !slices.Equal(behind, []string{"filter"}) || len(service.Ports) != 1 || filter.port(service.Ports[0].TargetPort) != service.Ports[0].Port {
		t.Errorf("the Service leads to %v on %+v, want the filter's proxy port", behind, service.Ports)
	}
}

func testDiscovery(t *testing.T, c cluster) {
	c.write("prometheus.yml", "global: {scrape_interval: 250ms}\n"+
		strings.Replace(recipeIn(t, "guides/monitoring.md", "In Kubernetes"), "role: pod", "role: pod, kubeconfig_file: "+c.home+"/.kube/config", 1))
	c.keepRunning("prometheus", "prometheus --config.file=prometheus.yml --web.listen-address=127.0.0.1:9090")
	c.eventually(`promtool query instant http://127.0.0.1:9090 'sandstile_ready{job="sandstile", instance="sandstile"}' | grep '=> 1'`)
	c.run(`promtool query instant http://127.0.0.1:9090 'count(up)'`, "=> 1 ")
}

func testOverlay(_ *testing.T, c cluster) {
	c.write("team/kustomization.yaml", "namespace: team\nresources: [../deploy/kubernetes]\n")
	c.run("kubectl apply --warnings-as-errors -k team && kubectl -n team get deploy/sandstile networkpolicy/deny-all")
	c.run("kubectl get namespace/team --show-labels", "enforce=restricted")
}
