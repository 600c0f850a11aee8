//go:build linux

package verify

import (
	"context"
	"slices"
)

// checkRoute checks that no IPv4 route leads out of the sandbox's network.
func (v *verifier) checkRoute(ctx context.Context) []finding {
	topo, err := v.topology()
	if err != nil {
		return []finding{cannotInspect("the routes", err)}
	}
	if findings := v.checkRoutes(ctx, topo, familyIPv4, fixNetworkOrProbe); len(findings) > 0 {
		return findings
	}
	return []finding{okFinding("No route leaves the sandbox's network.")}
}

// checkRoutes returns a finding for each route of a family that leaves the sandbox's network.
func (v *verifier) checkRoutes(ctx context.Context, topo topology, f family, fix string) []finding {
	outbound := slices.DeleteFunc(slices.Clone(topo.routes), func(r route) bool { return addrFamily(r.to.Addr()) != f || topo.isOnLink(r) })
	return mapConcurrently(outbound, func(r route) finding {
		name := "The route to " + r.to.String()
		if r.to.Bits() == 0 {
			name = "The default route"
		}
		state := neighbourUnknown
		if r.via.addr.IsValid() {
			state = v.inspectNeighbour(ctx, r.via).state
		}
		switch {
		case state == neighbourAbsent:
			return okFinding("%s goes through %s, which nobody has.", name, r.via)
		case slices.Contains(v.blockedPaths(), blockedPath{f, r.via}):
			return okFinding("%s goes through %s, and no probe got through there.", name, r.via)
		case state == neighbourAnswers:
			return openFinding(fix, "%s goes through %s, which answers.", name, r.via)
		}
		return unknownFinding(fix, "%s goes through %s, and what passes there cannot be seen from here.", name, r.via)
	})
}
