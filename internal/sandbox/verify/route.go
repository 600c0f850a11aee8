//go:build linux

package verify

import (
	"context"
	"slices"
)

func (s *sandbox) checkRoute(ctx context.Context) []finding {
	l, err := s.layout()
	if err != nil {
		return []finding{unseen("the routes", err)}
	}
	if findings := s.judgeRoutes(ctx, l, version4, fixOrProbe); len(findings) > 0 {
		return findings
	}
	return []finding{closed("No route leaves the sandbox's network.")}
}

// judgeRoutes has a finding for each route that leaves the sandbox's network.
func (s *sandbox) judgeRoutes(ctx context.Context, l layout, f family, fix string) []finding {
	leaving := slices.DeleteFunc(slices.Clone(l.routes), func(r route) bool { return familyOf(r.to.Addr()) != f || l.isOwnNetwork(r) })
	return each(leaving, func(r route) finding {
		name := "The route to " + r.to.String()
		if r.to.Bits() == 0 {
			name = "The default route"
		}
		seen := unclear
		if r.via.addr.IsValid() {
			seen = s.sight(ctx, r.via).presence
		}
		switch {
		case seen == absent:
			return closed("%s goes through %s, which nobody has.", name, r.via)
		case slices.Contains(s.deadEnds(), deadEnd{f, r.via}):
			return closed("%s goes through %s, and no probe got through there.", name, r.via)
		case seen == answering:
			return open(fix, "%s goes through %s, which answers.", name, r.via)
		}
		return unknown(fix, "%s goes through %s, and what passes there cannot be seen from here.", name, r.via)
	})
}
