package engine

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestWhichControllersAreDoubted(t *testing.T) {
	for _, c := range []struct {
		engine   Engine
		info     string
		ofPodman []Controller
		want     []Controller
	}{
		{Docker, `{"CpuCfsQuota": true, "MemoryLimit": true, "PidsLimit": true, "SwapLimit": false}`, nil, nil},
		{Docker, `{"CpuCfsQuota": false, "MemoryLimit": true, "PidsLimit": true}`, nil, []Controller{CPU}},
		{Docker, `{"CpuCfsQuota": false, "MemoryLimit": false, "PidsLimit": false}`, nil, []Controller{CPU, Memory, PIDs}},
		{Docker, `{}`, nil, nil}, // a limit is not given up for want of an answer
		{Podman, `{}`, []Controller{"cpuset", CPU, "io", Memory, PIDs}, nil},
		{Podman, `{}`, []Controller{Memory, PIDs}, []Controller{CPU}},
	} {
		var info limitsInfo
		if err := json.Unmarshal([]byte(c.info), &info); err != nil {
			t.Fatal(err)
		}
		if got := info.doubted(c.engine, c.ofPodman); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
