//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
)

func TestSandboxIsStoppedBeforeItFillsDisk(t *testing.T) {
	forEachEngine(t, func(t *testing.T, m *machine) {
		m.importImage("open", []string{"git"}, "mkdir -m 1777 -p var/tmp unnamed", `VOLUME ["/unnamed"]`)
		m.startServe()
		t.Run("parallel", func(t *testing.T) {
			m.parallelSubtest(t, "counts every writable folder", testDiskLimitCountsEveryFolder)
			if m.engine == sandbox.Docker || *full {
				m.parallelSubtest(t, "counts a layer that the engine does not show", testDiskLimitCountsHiddenLayer)
			}
		})
		t.Run("on a small disk", func(t *testing.T) { testNearlyFullDiskStopsWriter(m.forSubtest(t)) })
		m.assertEngineEmpty()
	})
}

// testDiskLimitCountsEveryFolder writes 10 MiB to each of ten folders. The limit is 95 MiB, so the
// sandbox is stopped only if all ten are counted.
func testDiskLimitCountsEveryFolder(m *machine) {
	const write = `write() { dd if=/dev/zero of=$1/large bs=1M count=10 2>/dev/null; }; `
	m.run("git clone -q shop placed")
	m.writeFile("placed/compose.yaml", `services:
  writer:
    image: open
    volumes: ["named:/named"]
    command: [sh, -ec, '`+strings.ReplaceAll(write, "$", "$$")+`write /; write /named; write /unnamed; sleep 600']
volumes: {named: {}}`)
	s := m.startSandbox("", "placed", "--repo ../placed --compose ../placed/compose.yaml --image open --disk 95MiB 2>~/placed.out", write+`
		mkdir it.local ~/closed ~/deleted; for folder in it.local /tmp /var/tmp /unnamed ~/closed ~/deleted; do write $folder; done
		chmod 0 ~/closed; exec 3<~/deleted/large; rm ~/deleted/large; truncate -s 1G /var/tmp/sparse
		until [ -e ~/go-on ]; do sleep 0.2; done; write ~; sleep 600`)
	m.eventually("cat placed.out", "this sandbox uses ", "MiB of disk space, and ends above 95 MiB")
	m.run(s.inContainer("touch ~/go-on"))
	s.assertExit(1)
	m.run("cat placed.out", "it used more disk space than its limit (95 MiB)")
	s.assertChangesKept("disk")

	// A sandbox whose stored settings have no disk limit gets the default.
	metadata := ".local/state/sandstile/sandboxes/s_$(" + m.sessionIDScript("", "placed") + ")/sandbox.json"
	m.run(`grep -q '"disk":99614720,' ` + metadata + ` && sed -i 's/"disk":99614720,//' ` + metadata)
	m.run("sandstile resume placed "+scriptArgs("cat work.txt")+" && cat "+metadata, "changed by placed", `"disk":21474836480,`)
}

// testDiskLimitCountsHiddenLayer imitates Docker with containerd's image store, which does not
// report the folder of a container's writable layer.
func testDiskLimitCountsHiddenLayer(m *machine) {
	const stateFlag = "--state ~/hiding"
	m.writeFile("hide/"+m.engineCommand(), `#!/bin/sh
		PATH=${PATH#*:}
		[ "$1 $2" = "container inspect" ] || exec ${0##*/} "$@"
		${0##*/} "$@" | sed s/UpperDir/Hidden/`)
	m.run("chmod +x hide/*")
	m.startSecondServe("hiding", "env PATH=$HOME/hide:$PATH ", stateFlag)
	m.runFailing("("+inSandbox(stateFlag+" --image open --disk 32MiB", "for folder in ~ /var/tmp; do dd if=/dev/zero of=$folder/large bs=1M count=20; done; sleep 600")+")", "more disk space than its limit")
	m.run("! grep 'cannot be measured' hiding.log")
}

// testNearlyFullDiskStopsWriter leaves 3 GiB free on the engine's file system. That is a tmpfs, so
// the writer gets half a CPU in order to be about as fast as a good disk.
func testNearlyFullDiskStopsWriter(m *machine) {
	m.run("mount -o remount,size=$(($(df -k --output=used /run | tail -1) + (3 << 20)))k /run")
	bystander := m.startSandbox("", "bystander", "", "until [ -e ~/go-on ]; do sleep 0.2; done")
	writer := m.startSandbox("", "writer", "--cpus 0.5", "dd if=/dev/zero of=$HOME/large bs=1M || echo full >>work.txt; sleep 600")
	writer.assertExit(1, "the engine's disk was nearly full")
	writer.assertChangesKept("disk_full")
	m.run("! sandstile diff writer | grep +full")
	m.run("! grep 'cannot be measured' serve.log")
	m.eventually(bystander.inContainer("touch ~/go-on"))
	bystander.assertExit(0)
}

// Wrapper scripts make the real engine behave like a rootless one, and like the snap of Docker.
func TestEngineLimitationsAreExplained(t *testing.T) {
	forEachEngine(t, func(t *testing.T, m *machine) {
		m.writeFile("rootless/"+m.engineCommand(), `#!/bin/sh
			PATH=${PATH#*:}
			case "$*" in
			info*) ${0##*/} "$@" | sed 's/"CpuCfsQuota":true/"CpuCfsQuota":false/; s/"cgroupControllers":\[[^]]*\]/"cgroupControllers":["pids"]/' ;;
			*--cpus*) echo "the requested cgroup controller is not available" >&2; exit 125 ;;
			*) exec ${0##*/} "$@" ;;
			esac`)
		out := m.run("chmod +x rootless/*; export PATH=~/rootless:$PATH; trap 'sandstile stop' EXIT; ("+
			inSandbox("--name rootless --memory 256m", "echo by the agent >work.txt; cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes")+") && sandstile diff rootless",
			"has no cpu controller, so the sandbox has no limit on its processors", "\n268435456\n", "+by the agent")
		if strings.Contains(out, "no memory controller") {
			t.Errorf("a limit that works was given up:\n%s", out)
		}
		if m.engine != sandbox.Docker {
			return
		}
		m.writeFile("snap/docker", `#!/bin/sh
			PATH=${PATH#*:}
			case "$1" in
			info) docker "$@" | sed 's|"DockerRootDir":"|&/var/snap/docker/common|' ;;
			start) echo "exec /sandstile/sandstile: operation not permitted" >&2; exit 255 ;;
			*) exec docker "$@" ;;
			esac`)
		m.startServe()
		m.runFailing("chmod +x snap/*; PATH=~/snap:$PATH; ("+inSandbox("", "true")+")", "the snap of Docker cannot start", "docker.io")
		m.assertEngineEmpty()
	})
}
