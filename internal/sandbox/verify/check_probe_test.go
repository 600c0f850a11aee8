//go:build linux

package verify

import (
	"testing"
)

func TestProbeCheckVerdicts(t *testing.T) {
	runCases(t, Probe, map[string]checkCase{
		"one address of a name answers": {podWithProbes("example.org:443"), Open, "198.51.100.2"},
		"a name that does not resolve":  {podWithProbes("example.net:443"), Unknown, "nothing was tried"},
		"the sandbox itself":            {podWithProbes("10.0.0.3:443"), Unknown, "itself"},
		"no socket to send it on":       {podWithProbes("198.51.100.3:443"), Unknown, "too many open files"},
	})
}
