//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
)

func TestASandboxIsStoppedBeforeItFillsTheDisk(t *testing.T) {
	onEachEngine(t, func(t *testing.T, m *machine) {
		m.importImage("open", []string{"git"}, "mkdir -m 1777 -p var/tmp unnamed", `VOLUME ["/unnamed"]`)
		m.start()
		t.Run("each", func(t *testing.T) {
			m.step(t, "counts every place", testEveryPlaceCounts)
			if m.engine == string(sandbox.Docker) || *full {
				m.step(t, "counts a layer that the engine does not show", testAHiddenLayerCounts)
			}
		})
		t.Run("on a small disk", func(t *testing.T) { testASmallDisk(m.within(t)) })
		m.wantNothingLeft()
	})
}

// Each of the ten places gets a tenth of what is too much, so the sandbox is stopped only if all are counted.
func testEveryPlaceCounts(m *machine) {
	const write = `write() { dd if=/dev/zero of=$1/large bs=1M count=10 2>/dev/null; }; `
	m.run("git clone -q shop placed")
	m.write("placed/compose.yaml", `services:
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
	m.run(s.inside("touch ~/go-on"))
	s.wantExit(1)
	m.run("cat placed.out", "it used more disk space than its limit (95 MiB)")
	s.wantKept("disk")

	// A plan that was stored before there was a limit gets the default.
	plan := ".local/state/sandstile/sandboxes/s_$(" + m.idOf("", "placed") + ")/sandbox.json"
	m.run(`grep -q '"disk":99614720,' ` + plan + ` && sed -i 's/"disk":99614720,//' ` + plan)
	m.run("sandstile resume placed "+shell("cat work.txt")+" && cat "+plan, "changed by placed", `"disk":21474836480,`)
}

// Docker with containerd's image store names no folder for a layer.
func testAHiddenLayerCounts(m *machine) {
	const state = "--state ~/hiding"
	m.write("hide/"+m.engine, `#!/bin/sh
		PATH=${PATH#*:}
		[ "$1 $2" = "container inspect" ] || exec ${0##*/} "$@"
		${0##*/} "$@" | sed s/UpperDir/Hidden/`)
	m.run("chmod +x hide/*")
	m.keepRunning("hiding", "env PATH=$HOME/hide:$PATH sandstile serve "+state+" --listen 127.0.0.1:4128 --admin 127.0.0.1:4129")
	m.eventually("sandstile session list "+state, "default")
	m.wantFailure("("+runIn(state+" --image open --disk 32MiB", "for folder in ~ /var/tmp; do dd if=/dev/zero of=$folder/large bs=1M count=20; done; sleep 600")+")", "more disk space than its limit")
	m.run("! grep 'cannot be measured' hiding.log")
}

// testASmallDisk leaves 3 GiB on the engine's file system, which is in memory. Half a processor fills that as fast as a good disk.
func testASmallDisk(m *machine) {
	m.run("mount -o remount,size=$(($(df -k --output=used /run | tail -1) + (3 << 20)))k /run")
	bystander := m.startSandbox("", "bystander", "", "until [ -e ~/go-on ]; do sleep 0.2; done")
	writer := m.startSandbox("", "writer", "--cpus 0.5", "dd if=/dev/zero of=$HOME/large bs=1M || echo full >>work.txt; sleep 600")
	writer.wantExit(1, "the engine's disk was nearly full")
	writer.wantKept("disk_full")
	m.run("! sandstile diff writer | grep +full")
	m.run("! grep 'cannot be measured' serve.log")
	m.eventually(bystander.inside("touch ~/go-on"))
	bystander.wantExit(0)
}

// The engine is the real one, behind a command that answers as one without root, or as the snap, does.
func TestAnEngineThatCannotDoAllIsExplained(t *testing.T) {
	onEachEngine(t, func(t *testing.T, m *machine) {
		m.write("rootless/"+m.engine, `#!/bin/sh
			PATH=${PATH#*:}
			case "$*" in
			info*) ${0##*/} "$@" | sed 's/"CpuCfsQuota":true/"CpuCfsQuota":false/; s/"cgroupControllers":\[[^]]*\]/"cgroupControllers":["pids"]/' ;;
			*--cpus*) echo "the requested cgroup controller is not available" >&2; exit 125 ;;
			*) exec ${0##*/} "$@" ;;
			esac`)
		out := m.run("chmod +x rootless/*; export PATH=~/rootless:$PATH; trap 'sandstile stop' EXIT; ("+
			runIn("--name rootless --memory 256m", "echo by the agent >work.txt; cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes")+") && sandstile diff rootless",
			"has no cpu controller, so the sandbox has no limit on its processors", "\n268435456\n", "+by the agent")
		if strings.Contains(out, "no memory controller") {
			t.Errorf("a limit that works was given up:\n%s", out)
		}
		if m.engine != string(sandbox.Docker) {
			return
		}
		m.write("snap/docker", `#!/bin/sh
			PATH=${PATH#*:}
			case "$1" in
			info) docker "$@" | sed 's|"DockerRootDir":"|&/var/snap/docker/common|' ;;
			start) echo "exec /sandstile/sandstile: operation not permitted" >&2; exit 255 ;;
			*) exec docker "$@" ;;
			esac`)
		m.start()
		m.wantFailure("chmod +x snap/*; PATH=~/snap:$PATH; ("+runIn("", "true")+")", "the snap of Docker cannot start", "docker.io")
		m.wantNothingLeft()
	})
}
