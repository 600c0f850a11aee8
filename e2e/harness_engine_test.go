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
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var (
	moduleCache = flag.String("modules", "", "the path of Go's module cache")
	buildCache  = flag.String("compiled", "", "the path of an archive with a part of Go's build cache")
	podmanRoot  = flag.String("podman", "", "the prefix under which Podman is installed")
)

// startEngine starts a container engine for this test alone. All of its state is on a tmpfs, which
// is removed when the test ends.
func (m *machine) startEngine(name sandbox.EngineName) {
	// The route that makes every address a test host would also capture the containers' traffic.
	m.run(`ip route del local 0.0.0.0/0 dev lo && ip route add local 93.184.216.0/24 dev lo &&
		mount -t tmpfs tmpfs /run && mkdir /run/engine`)
	m.t.Cleanup(func() {
		const restore = `for bridge in $(ip -o link show type bridge | cut -d: -f2); do ip link del $bridge; done
			iptables -P FORWARD ACCEPT # Docker's policy would isolate the containers of a later test's Podman
			umount -l /run && ip route del local 93.184.216.0/24 dev lo && ip route add local 0.0.0.0/0 dev lo`
		assert.NoError(m.t, exec.Command("sh", "-c", restore).Run()) //nolint:noctx // the test's context has ended
	})
	m.engine = name
	if name == sandbox.Podman {
		m.setUpPodman()
	} else {
		m.startDocker()
	}
}

// engineCommand returns the name of the engine's program.
func (m *machine) engineCommand() string { return string(m.engine) }

func (m *machine) startDocker() {
	daemon := m.command(`echo '{}' >/run/engine/daemon.json &&
		exec dockerd --config-file /run/engine/daemon.json --data-root /run/engine/data --shutdown-timeout 1 >engine.log 2>&1`)
	daemon.Cancel = nil // The cleanup shuts it down gracefully instead.
	assert.NoError(m.t, daemon.Start())
	m.t.Cleanup(func() {
		assert.NoError(m.t, daemon.Process.Signal(syscall.SIGTERM))
		assert.NoError(m.t, daemon.Wait())
	})
	m.eventually("docker version --format 'up {{.Server.Version}}' || cat engine.log", "up ")
}

// setUpPodman puts a Podman on the PATH that keeps all of its state under /run. The docker command
// stays on the PATH, with no daemon behind it.
func (m *machine) setUpPodman() {
	for name, content := range map[string]string{
		"podman": fmt.Sprintf(`#!/bin/sh
			export PODMAN_IGNORE_CGROUPSV1_WARNING=1
			CONTAINERS_CONF=/run/engine/containers.conf CONTAINERS_STORAGE_CONF=/run/engine/storage.conf PATH=$PATH:%s/bin exec %[1]s/bin/podman --default-mounts-file=/run/engine/mounts.conf "$@"`, *podmanRoot),
		"mounts.conf":      "/run/engine/subscription:/run/secrets", // Fedora has such a default mount.
		"subscription/key": "made-up-private",
		"storage.conf":     `storage = {driver = "overlay", runroot = "/run/engine/running", graphroot = "/run/engine/data"}`,
		"containers.conf": fmt.Sprintf(`containers = {default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]}
			network = {network_backend = "netavark", network_config_dir = "/run/engine/networks"}
			engine = {cgroup_manager = "cgroupfs", events_logger = "none", lock_type = "file", runtime = "runc", helper_binaries_dir = ["%s/lib/podman", "/usr/bin"]}`, *podmanRoot),
	} {
		assert.NoError(m.t, os.MkdirAll(filepath.Dir("/run/engine/"+name), 0o755))
		assert.NoError(m.t, os.WriteFile("/run/engine/"+name, []byte(content), 0o755))
	}
	m.writeFile(".config/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`) // The test images are not signed.
	m.t.Setenv("PATH", "/run/engine:"+os.Getenv("PATH"))
}

// importImage builds an image from busybox, the given programs of this machine with their
// libraries, and whatever script adds to the current folder. The changes are Dockerfile instructions.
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
		tar -c . | ` + m.engineCommand() + ` import` + flags + ` - ` + name + `; rm -rf $root`)
}

// importGoBuilder builds a replacement for the golang image, from this machine's toolchain, trusted
// roots and compiled packages. Builds in it download modules from a test host, which serves this
// machine's module cache.
func (m *machine) importGoBuilder(name string) {
	m.t.Helper()
	m.serveHost("modules.example.com", "http", &http.Server{Handler: http.FileServer(http.Dir(filepath.Join(*moduleCache, "cache", "download")))})
	m.importImage(name, nil, `mkdir -p usr/local/go etc/ssl/certs; cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/
		tar -chC "$(go env GOROOT)" --exclude='*_test.go' --exclude=testdata VERSION go.env bin lib pkg src | tar -xC usr/local/go
		mkdir compiled; tar -xC compiled -f `+shellQuote(*buildCache),
		"ENV GOCACHE=/compiled", "ENV GOPROXY=http://"+net.JoinHostPort(m.Addr("modules.example.com").String(), "80"))
}

// importAgentsImage builds a replacement for the base of the default sandbox image. It has the real
// agents, curl and Node, and a fake npm that only prints what it was asked to install.
func (m *machine) importAgentsImage(name string) {
	m.t.Helper()
	claude := programPath(m.t, "claude")
	codex := assert.Must(filepath.Glob(filepath.Join(claude, "../../../../@openai/codex-linux-*/vendor/*")))(m.t)
	if len(codex) != 1 {
		m.t.Fatalf("want one build of Codex beside %s, got %q", claude, codex)
	}
	m.importImage(name, []string{"git", "bash", "claude", "curl"}, `mkdir -p opt/codex; tar -cC `+shellQuote(codex[0])+` --exclude=codex-resources . | tar -xC opt/codex
		`+addNodeScript(m.t)+`
		ln -s /opt/codex/bin/codex usr/local/bin/; ln -s /usr/local/bin/bash bin/; echo node:x:1000:1000::/home/node:/bin/bash >etc/passwd
		printf '#!/bin/sh\necho "npm was asked to $*"\n' >usr/local/bin/npm; chmod +x usr/local/bin/npm`)
}

// addNodeScript returns a script for importImage that adds Node. Node finds its libraries by its own
// path, so it keeps that.
func addNodeScript(t testing.TB) string {
	return `node=` + shellQuote(programPath(t, "node")) + `; cp --parents "$node" .; ln -s "$node" usr/local/bin/
		for library in $(ldd "$node" | grep -o '/[^ ]*'); do cp -L --parents $library .; done; chmod -R a+rX .`
}

// importDeveloperImage builds an image with npm, pip, gh, and a git that speaks HTTPS.
func (m *machine) importDeveloperImage(name string) {
	m.t.Helper()
	m.importImage(name, []string{"git", "curl", "gh"}, `npm=`+shellQuote(programPath(m.t, "npm"))+`; python=$(readlink -f /usr/bin/python3); helper=$(git --exec-path)/git-remote-https
		cp -rL --parents "${npm%/bin/*}" $python /usr/lib/${python##*/} /usr/lib/python3/dist-packages/pip $helper .
		mkdir -p usr/bin; ln -s /bin/env usr/bin/; ln -s "$npm" usr/local/bin/npm; ln -s $python usr/local/bin/python3
		for library in $(ldd $python $helper /usr/lib/${python##*/}/lib-dynload/*.so | grep -o ' /lib[^ ]*' | sort -u); do cp -L --parents $library .; done
		`+addNodeScript(m.t))
}

// importPostgresImage builds a PostgreSQL image that starts as root, as the official one does. It
// also has git, so that it can be a sandbox's image.
func (m *machine) importPostgresImage(name string) {
	m.t.Helper()
	bin := filepath.Dir(programPath(m.t, "initdb"))
	m.writeFile("entrypoint", `#!/bin/sh -e
		chown postgres /data && chmod 700 /data && cd /data
		run() { su postgres -c "$*"; }
		run initdb -A trust -D /data && echo 'host all all all trust' >>pg_hba.conf
		cat /init/*.sql | run postgres --single -D /data postgres
		exec su postgres -c "exec postgres -D /data -h '*' -k /tmp"`)
	assert.NoError(m.t, os.Chmod(filepath.Join(m.home, "entrypoint"), 0o755))
	m.importImage(name, []string{"git", "curl"}, `prefix=`+shellQuote(filepath.Dir(bin))+`; mkdir -p ".$prefix" data; cp ~/entrypoint bin/
		tar -cC "$prefix" --exclude='*.a' bin lib share | tar -xC ".$prefix"; chmod -R a+rX .
		for program in initdb postgres psql pg_isready; do ln -s "$prefix/bin/$program" bin/; done
		for library in $(ldd "$prefix/bin/postgres" "$prefix/bin/psql" | grep -o ' /lib[^ ]*'); do cp -L --parents $library .; done
		printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/data:/bin/sh\nagent:x:1000:1000::/:/bin/sh\n' >etc/passwd; echo postgres:x:999: >etc/group`,
		`ENTRYPOINT ["entrypoint"]`, `VOLUME ["/data"]`)
}

// programPath returns the path of a program on the PATH, with symbolic links resolved.
func programPath(t testing.TB, name string) string {
	t.Helper()
	path := assert.Must(exec.LookPath(name))(t)
	return assert.Must(filepath.EvalSymlinks(path))(t)
}

// listResourcesScript returns a script that lists the engine's containers, networks and volumes.
func (m *machine) listResourcesScript() string {
	return fmt.Sprintf("{ %s ps -a --format {{.Names}}; %[1]s network ls --format {{.Name}}; %[1]s volume ls -q; }", m.engineCommand())
}

// assertEngineEmpty checks that the engine has only its default networks left. It thus also finds
// anonymous volumes, whose names do not show which sandbox they belong to.
func (m *machine) assertEngineEmpty() {
	m.t.Helper()
	if left := m.run(m.listResourcesScript() + " | grep -vx -e bridge -e host -e none -e podman; true"); left != "" {
		m.t.Errorf("the engine still has:\n%s", left)
	}
}

// sendEverywhere is a script that sends its first argument to UDP port 5300 of every address at
// which a packet might reach the host: broadcasts, multicasts and the first addresses of the usual
// networks. It then prints the interfaces that are up.
const sendEverywhere = `for to in 255.255.255.255 10.213.0.255 224.0.0.1 10.213.0.0 10.213.0.1 10.213.0.2 172.17.0.1 10.88.0.1 127.0.0.1; do
		echo $1 | socat -u - udp4-datagram:$to:5300,broadcast
	done 2>/dev/null
	for link in $(ls /sys/class/net); do echo $1 | socat -u - "udp6-datagram:[ff02::1%$link]:5300"; done 2>/dev/null
	echo "$1 has sent on" $(grep -v 'down' /sys/class/net/*/operstate -l | cut -d/ -f5) and no more
`

// listenForLeaks listens for the packets of sendEverywhere, with reverse path filtering turned off.
// The returned function runs that script in a container on the engine's default bridge, and fails
// unless the packet from there is the first to arrive.
func (m *machine) listenForLeaks(image string) (assertNoLeak func()) {
	m.run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter")
	listener := assert.Must(new(net.ListenConfig).ListenPacket(m.t.Context(), "udp", ":5300"))(m.t)
	m.t.Cleanup(func() { assert.NoError(m.t, listener.Close()) })
	return func() {
		m.t.Helper()
		m.run(m.engineCommand() + " run --rm " + image + " sh -c " + shellQuote(sendEverywhere) + " sh bridged")
		first := make([]byte, 100)
		assert.NoError(m.t, listener.SetDeadline(time.Now().Add(assert.Timeout)))
		if n, _, err := listener.ReadFrom(first); err != nil || string(first[:n]) != "bridged\n" {
			m.t.Errorf("the first packet to reach the host is %q, %v", first[:n], err)
		}
	}
}
