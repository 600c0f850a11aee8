//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// testNetworkPolicies is a subtest of TestKubernetesManifestsWithAPIServer. It evaluates the shipped
// NetworkPolicies, and compares all that they allow with what the proxy and a sandbox need. It also
// checks where the Service leads.
func testNetworkPolicies(t *testing.T, c cluster) {
	pods := podLabels{"unlabelled": nil}
	for _, pod := range []string{"filter", "sandbox"} {
		pods[pod] = kubeGet[map[string]string](c, "pod/"+pod, ".metadata.labels")
	}
	policies := kubeGet[[]networkPolicy](c, "networkpolicies", ".items")
	got := map[string][]string{}
	for pod := range pods {
		for _, direction := range []string{"Ingress", "Egress"} {
			if allowed := pods.allowedPeers(t, policies, pod, direction); len(allowed) > 0 {
				got[pod+" "+direction] = allowed
			}
		}
	}
	filter := kubeGet[podSpec](c, "pod/filter", ".spec").Containers[0]
	onPort := func(port string) string { return fmt.Sprintf(" [{TCP %d}]", filter.port(port)) }
	want := map[string][]string{
		"sandbox Egress": {"filter" + onPort("proxy")},
		"filter Ingress": {"namespace monitoring" + onPort("metrics"), "sandbox" + onPort("proxy")},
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
	backends := pods.resolvePeer(t, policyPeer{PodSelector: &labelSelector{MatchLabels: service.Selector}})
	if !slices.Equal(backends, []string{"filter"}) || len(service.Ports) != 1 || filter.port(service.Ports[0].TargetPort) != service.Ports[0].Port {
		t.Errorf("the Service leads to %v on %+v, want the filter's proxy port", backends, service.Ports)
	}
}

// A networkPolicy has the fields of a Kubernetes NetworkPolicy that the test reads.
type networkPolicy struct {
	Spec struct {
		PodSelector     labelSelector
		PolicyTypes     []string
		Ingress, Egress []policyRule
	}
}

type policyRule struct {
	From, To []policyPeer
	Ports    []struct {
		Protocol string
		Port     int // 0 for any port
	}
}

type policyPeer struct {
	PodSelector, NamespaceSelector *labelSelector
	IPBlock                        *struct{ CIDR string }
}

type labelSelector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct{}
}

func (s labelSelector) selects(t *testing.T, labels map[string]string) bool {
	if len(s.MatchExpressions) > 0 {
		t.Fatal("this test cannot evaluate matchExpressions")
	}
	for key, value := range s.MatchLabels {
		if labels[key] != value {
			return false
		}
	}
	return true
}

// podLabels has the labels of each pod in the namespace, by the pod's name.
type podLabels map[string]map[string]string

// resolvePeer returns the address range, the namespace or the pods that a peer stands for.
func (pods podLabels) resolvePeer(t *testing.T, peer policyPeer) []string {
	switch {
	case peer.IPBlock != nil:
		return []string{peer.IPBlock.CIDR}
	case peer.NamespaceSelector != nil:
		return []string{"namespace " + peer.NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"]}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(pods)), func(pod string) bool { return !peer.PodSelector.selects(t, pods[pod]) })
}

// allowedPeers lists the peers and ports that the policies allow for a pod. The direction is
// "Ingress" or "Egress".
func (pods podLabels) allowedPeers(t *testing.T, policies []networkPolicy, pod, direction string) (allowed []string) {
	isolated := false
	for _, policy := range policies {
		if !policy.Spec.PodSelector.selects(t, pods[pod]) || !slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		rules := policy.Spec.Ingress
		if direction == "Egress" {
			rules = policy.Spec.Egress
		}
		for _, rule := range rules {
			peers := slices.Concat(rule.From, rule.To)
			if len(peers) == 0 {
				allowed = append(allowed, fmt.Sprint("anyone ", rule.Ports))
			}
			for _, peer := range peers {
				for _, name := range pods.resolvePeer(t, peer) {
					allowed = append(allowed, fmt.Sprint(name, " ", rule.Ports))
				}
			}
		}
	}
	if !isolated {
		return []string{"everything"}
	}
	return slices.Sorted(slices.Values(allowed))
}
