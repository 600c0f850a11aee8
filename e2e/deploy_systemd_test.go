//go:build e2e

package e2e

import (
	"context"
	"os/exec"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// bootSystemd is a script that starts systemd in a root of its own, with this machine's programs and
// no unit but the journal. The kernel's settings are read-only there, and systemd sees only the
// cgroup that it starts in.
const bootSystemd = `
set -e
mkdir root
mount -t tmpfs -o mode=755 root root
cd root
mkdir -p usr etc/systemd/system etc/ssl/certs dev proc sys run tmp var/tmp var/lib home archive old
for folder in /bin /sbin /lib*; do ln -s "usr$folder" .; done
mount --bind -o ro /usr usr
mount -t tmpfs -o mode=755 local usr/local
mkdir usr/local/bin
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount -t tmpfs -o mode=755 dev dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir dev/pts dev/shm
mount -t devpts -o newinstance pts dev/pts
ln -s pts/ptmx dev/ptmx

cp -L /etc/os-release /etc/resolv.conf etc
echo root:x:0:0::/:/bin/sh >etc/passwd
echo root:x:0: >etc/group
install -m 644 ../system-roots.pem etc/ssl/certs/ca-certificates.crt
for target in sysinit basic multi-user; do
	printf '[Unit]\nDefaultDependencies=no\n' >etc/systemd/system/$target.target
done
cp /lib/systemd/system/systemd-journald.service /lib/systemd/system/systemd-journald.socket etc/systemd/system
echo Wants=systemd-journald.service >>etc/systemd/system/multi-user.target
cp -RL ../deploy "$(command -v sandstile)" archive

pivot_root . old
umount --lazy /old
mount --make-rshared / # systemd needs shared mounts in order to hand over credentials
exec env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system /lib/systemd/systemd --system --unit=multi-user.target
`

// inNewCgroup is a script that runs its arguments in a new cgroup beneath the test's own. It writes
// the new cgroup's path to the file "cgroup".
const inNewCgroup = `
set -e
group=$(mktemp -d "$(findmnt -n -f -t cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)/sandstile-test.XXXXXX")
chmod 755 "$group"
echo "$group" >cgroup
echo $$ >"$group/cgroup.procs"
exec "$@"
`

// startSystemd boots systemd. The returned function wraps a script so that it runs as root in that
// system, in a folder with the files of a release archive.
func (m *machine) startSystemd() (inSystem func(script string) string) {
	m.t.Cleanup(func() {
		assert.Eventually(m.t, "the test's cgroup to be removed", func() bool {
			remove := exec.CommandContext(context.WithoutCancel(m.t.Context()), "sh", "-c", `find "$(cat cgroup)" -depth -type d -delete`)
			remove.Dir = m.home
			return remove.Run() == nil
		})
	})
	m.writeFile("boot.sh", bootSystemd)
	m.writeFile("cgroup.sh", inNewCgroup)
	m.run("ln -s " + shellQuote(repoPath(m.t, "deploy")) + " deploy")
	m.startDaemon("boot", "sh cgroup.sh unshare --cgroup --mount --uts --ipc --pid --kill-child sh boot.sh")
	inSystem = func(script string) string {
		return `nsenter --target "$(head -n 1 "$(cat cgroup)/init.scope/cgroup.procs")" --mount --pid env -i PATH=/usr/local/bin:/usr/bin ` +
			`sh -ec ` + shellQuote("cd /archive\n"+script)
	}
	m.eventually(inSystem("systemctl is-active systemd-journald"))
	m.startDaemon("journal", inSystem("journalctl --follow --no-tail"))
	return inSystem
}

func TestUnitRunsUnderSystemd(t *testing.T) {
	m := newStoppedMachine(t)
	m.serveHTTPS("api.anthropic.com", reportRealKey)
	inSystem := m.startSystemd()
	const sandstile = "sandstile --state /var/lib/sandstile "

	m.run(inSystem(manualSnippet(t, "guides/installing.md", "As a systemd service")))
	m.eventually(inSystem(sandstile + "health"))
	m.run(inSystem(`grep -E '^(Uid|CapBnd|Seccomp):' "/proc/$(systemctl show -P MainPID sandstile)/status"`),
		"Uid:\t6", "CapBnd:\t0000000000000000", "Seccomp:\t2") // The IDs of dynamic users start at 61184.
	if warnings := m.run(inSystem("SYSTEMD_UNIT_PATH=/etc/systemd/system systemd-analyze verify --man=no sandstile.service")); warnings != "" {
		t.Errorf("systemd-analyze verify: %s", warnings)
	}
	m.run(inSystem("systemd-analyze security --offline=true --threshold=15 deploy/systemd/sandstile.service"), "Overall exposure level")

	configure := func(text string) string { return "echo " + shellQuote(text) + " >>/etc/sandstile/config.yaml\n" }
	m.run(inSystem("umask 77; echo " + realKey + " >/etc/sandstile/keys/claude\n" +
		configure(manualSnippet(t, "guides/installing.md", "Keys")) + "systemctl restart sandstile"))
	m.eventually(inSystem(sandstile + "health"))
	m.run(inSystem(sandstile + "session new agent"))
	const request = `vars=$(` + sandstile + `env agent --home /home/agent); eval "$vars"
		curl -fsS https://api.anthropic.com/v1/models -H "x-api-key: $ANTHROPIC_API_KEY"`
	m.run(inSystem(request), "has the real key: true")

	m.run(inSystem("systemctl kill --signal=KILL sandstile"))
	m.eventually(inSystem(`test "$(systemctl show -P NRestarts sandstile)" = 1; ` + sandstile + "health"))
	m.run(inSystem(request), "has the real key: true")

	m.run(inSystem(`systemctl stop sandstile
		echo sandstile:x:900:900::/:/bin/false >>/etc/passwd; echo sandstile:x:900: >>/etc/group
		chgrp sandstile /etc/sandstile/config.yaml; chmod 640 /etc/sandstile/config.yaml
		systemctl start sandstile`))
	m.eventually(inSystem(sandstile + "health"))

	m.run(inSystem(configure("deny: [denied.test]")+"systemctl reload sandstile; "+sandstile+"rules"), "denied.test")
	m.runFailing(inSystem(configure("mistake: true")+"systemctl reload sandstile"), "Job for sandstile.service failed")
	m.eventually(inSystem("journalctl -u sandstile"), "the old one stays")
	m.run(inSystem(request), "has the real key: true")
	m.run(inSystem("systemctl stop sandstile; systemctl show -p Result -p ExecMainStatus sandstile"), "Result=success", "ExecMainStatus=0")
}
