package engine

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestUnlistedControllers(t *testing.T) {
	for _, c := range []struct {
		engine sandbox.EngineName
		info   string
		want   []sandbox.Controller
	}{
		{sandbox.Docker, `{"CpuCfsQuota": true, "MemoryLimit": true, "PidsLimit": true, "SwapLimit": false}`, nil},
		{sandbox.Docker, `{"CpuCfsQuota": false, "MemoryLimit": true, "PidsLimit": true}`, []sandbox.Controller{"cpu"}},
		{sandbox.Docker, `{"CpuCfsQuota": false, "MemoryLimit": false, "PidsLimit": false}`, []sandbox.Controller{"cpu", "memory", "pids"}},
		{sandbox.Docker, `{}`, nil},
		{sandbox.Podman, `{"host": {"cgroupControllers": ["cpuset", "cpu", "io", "memory", "pids"]}}`, nil},
		{sandbox.Podman, `{"host": {"cgroupControllers": ["memory", "pids"]}}`, []sandbox.Controller{"cpu"}},
	} {
		var out infoOutput
		assert.NoError(t, json.Unmarshal([]byte(c.info), &out))
		if got := out.unlistedControllers(c.engine); !slices.Equal(got, c.want) {
			t.Errorf("%s with %s: got %q, want %q", c.engine, c.info, got, c.want)
		}
	}
}
