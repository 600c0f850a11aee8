//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var (
	moduleCache = flag.String("modules", "", "the path of Go's module cache")
	buildCache  = flag.String("compiled", "", "the path of an archive with a part of Go's build cache")
	podmanRoot  = flag.String("podman", "", "the prefix under which Podman is installed")
)

// startEngine gives the machine one of the test's own, which forgets all when the test ends.
func (m *machine) startEngine(e sandbox.EngineName) {
	// The route that makes every address a test host would also take the containers'.
	m.run(`ip route del local 0.0.0.0/0 dev lo && ip route add local 93.184.216.0/24 dev lo &&
		mount -t tmpfs tmpfs /run && mkdir /run/engine`)
	m.t.Cleanup(func() {
		const restore = `for bridge in $(ip -o link show type bridge | cut -d: -f2); do ip link del $bridge; done
			iptables -P FORWARD ACCEPT # Docker's policy would part the containers of a Podman that comes next
			umount -l /run && ip route del local 93.184.216.0/24 dev lo && ip route add local 0.0.0.0/0 dev lo`
		assert.NoError(m.t, exec.Command("sh", "-c", restore).Run()) //nolint:noctx // the test's context has ended
	})
	if m.engine = string(e); e == sandbox.Podman {
		m.setUpPodman()
	} else {
		m.startDocker()
	}
}

func (m *machine) startDocker() {
	daemon := m.command(`echo '{}' >/run/engine/daemon.json &&
		exec dockerd --config-file /run/engine/daemon.json --data-root /run/engine/data --shutdown-timeout 1 >engine.log 2>&1`)
	daemon.Cancel = nil // it is stopped in good order instead
	assert.NoError(m.t, daemon.Start())
	m.t.Cleanup(func() {
		assert.NoError(m.t, daemon.Process.Signal(syscall.SIGTERM))
		assert.NoError(m.t, daemon.Wait())
	})
	m.eventually("docker version --format 'up {{.Server.Version}}' || cat engine.log", "up ")
}

// setUpPodman keeps all of its state under /run. Docker's command stays on the PATH, with no engine behind it.
func (m *machine) setUpPodman() {
	for name, content := range map[string]string{
		"podman": fmt.Sprintf(`#!/bin/sh
			export PODMAN_IGNORE_CGROUPSV1_WARNING=1
			CONTAINERS_CONF=/run/engine/containers.conf CONTAINERS_STORAGE_CONF=/run/engine/storage.conf PATH=$PATH:%s/bin exec %[1]s/bin/podman --default-mounts-file=/run/engine/mounts.conf "$@"`, *podmanRoot),
		"mounts.conf":      "/run/engine/subscription:/run/secrets", // as on Fedora
		"subscription/key": "made-up-private",
		"storage.conf":     `storage = {driver = "overlay", runroot = "/run/engine/running", graphroot = "/run/engine/data"}`,
		"containers.conf": fmt.Sprintf(`containers = {default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]}
			network = {network_backend = "netavark", network_config_dir = "/run/engine/networks"}
			engine = {cgroup_manager = "cgroupfs", events_logger = "none", lock_type = "file", runtime = "runc", helper_binaries_dir = ["%s/lib/podman", "/usr/bin"]}`, *podmanRoot),
	} {
		assert.NoError(m.t, os.MkdirAll(filepath.Dir("/run/engine/"+name), 0o755))
		assert.NoError(m.t, os.WriteFile("/run/engine/"+name, []byte(content), 0o755))
	}
	m.write(".config/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`) // the tests' images have no signature
	m.t.Setenv("PATH", "/run/engine:"+os.Getenv("PATH"))
}

// importImage makes an image of busybox, some programs of this machine with their
// libraries, and what a script adds to the current folder. No image can be pulled here.
func (m *machine) importImage(name string, programs []string, script string, changes ...string) {
	m.t.Helper()
	flags := " -c '" + strings.Join(append(changes, "ENV PATH=/usr/local/go/bin:/usr/local/bin:/bin"), "' -c '") + "'"
	m.run(`set -e; root=$(mktemp -d /run/image.XXXXXX); chmod 755 $root; cd $root; mkdir -p bin etc usr/local/bin; mkdir -m 1777 tmp
		cp "$(command -v busybox)" bin/; for applet in $(busybox --list); do [ -e bin/$applet ] || ln -s busybox bin/$applet; done
		for program in ` + strings.Join(programs, " ") + `; do
			cp "$(command -v $program)" usr/local/bin/
			for library in $(ldd "$(command -v $program)" 2>/dev/null | grep -o '/[^ ]*'); do cp -L --parents $library .; done
		done
		` + script + `
		tar -c . | ` + m.engine + ` import` + flags + ` - ` + name + `; rm -rf $root`)
}

// importBuilder stands in for the golang image: this machine's toolchain, roots and compiled packages. It gets
// the modules that this machine has already, from a test host.
func (m *machine) importBuilder(name string) {
	m.t.Helper()
	m.serve("modules.example.com", "http", &http.Server{Handler: http.FileServer(http.Dir(filepath.Join(*moduleCache, "cache", "download")))})
	m.importImage(name, nil, `mkdir -p usr/local/go etc/ssl/certs; cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/
		tar -chC "$(go env GOROOT)" --exclude='*_test.go' --exclude=testdata VERSION go.env bin lib pkg src | tar -xC usr/local/go
		mkdir compiled; tar -xC compiled -f `+shellWords(*buildCache),
		"ENV GOCACHE=/compiled", "ENV GOPROXY=http://"+net.JoinHostPort(m.Addr("modules.example.com").String(), "80"))
}
