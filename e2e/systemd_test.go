//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// bootSystemd becomes systemd, in a root of its own with this machine's programs
// and no unit but the journal. The kernel's settings are read-only there, and it sees
// no cgroup but the one that it starts in.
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
mount --make-rshared / # which systemd needs in order to hand over credentials
exec env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system /lib/systemd/systemd --system --unit=multi-user.target
`

// inNewCgroup runs its arguments in a cgroup beneath the test's own, and leaves
// that one's path in a file.
const inNewCgroup = `
set -e
group=$(mktemp -d "$(findmnt -n -f -t cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)/sandstile-test.XXXXXX")
chmod 755 "$group"
echo "$group" >cgroup
echo $$ >"$group/cgroup.procs"
exec "$@"
`

// startSystemd returns a function that makes a script run as root beside systemd.
func (m *machine) startSystemd() (inside func(script string) string) {
	m.t.Cleanup(func() {
		assert.Eventually(m.t, "the test's cgroup to be removed", func() bool {
			remove := exec.CommandContext(context.WithoutCancel(m.t.Context()), "sh", "-c", `find "$(cat cgroup)" -depth -type d -delete`)
			remove.Dir = m.home
			return remove.Run() == nil
		})
	})
	m.write("boot.sh", bootSystemd)
	m.write("cgroup.sh", inNewCgroup)
	m.run("ln -s " + shellWords(repository(m.t, "deploy")) + " deploy")
	m.keepRunning("boot", "sh cgroup.sh unshare --cgroup --mount --uts --ipc --pid --kill-child sh boot.sh")
	inside = func(script string) string {
		return `nsenter --target "$(head -n 1 "$(cat cgroup)/init.scope/cgroup.procs")" --mount --pid env -i PATH=/usr/local/bin:/usr/bin ` +
			`sh -ec ` + shellWords("cd /archive\n"+script)
	}
	m.eventually(inside("systemctl is-active systemd-journald"))
	m.keepRunning("journal", inside("journalctl --follow --no-tail"))
	return inside
}

func TestTheUnitRunsUnderSystemd(t *testing.T) {
	m := newStoppedMachine(t)
	m.host("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "has the real key:", r.Header.Get("X-Api-Key") == realKey)
	})
	inside := m.startSystemd()
	const sandstile = "sandstile --state /var/lib/sandstile "

	m.run(inside(recipeIn(t, "guides/installing.md", "As a systemd service")))
	m.eventually(inside(sandstile + "health"))
	m.run(inside(`grep -E '^(Uid|CapBnd|Seccomp):' "/proc/$(systemctl show -P MainPID sandstile)/status"`),
		"Uid:\t6", "CapBnd:\t0000000000000000", "Seccomp:\t2") // dynamic users start at 61184
	if complaints := m.run(inside("SYSTEMD_UNIT_PATH=/etc/systemd/system systemd-analyze verify --man=no sandstile.service")); complaints != "" {
		t.Errorf("systemd-analyze verify: %s", complaints)
	}
	m.run(inside("systemd-analyze security --offline=true --threshold=15 deploy/systemd/sandstile.service"), "Overall exposure level")

	configure := func(text string) string { return "echo " + shellWords(text) + " >>/etc/sandstile/config.yaml\n" }
	m.run(inside("umask 77; echo " + realKey + " >/etc/sandstile/keys/claude\n" +
		configure(recipeIn(t, "guides/installing.md", "Keys")) + "systemctl restart sandstile"))
	m.eventually(inside(sandstile + "health"))
	m.run(inside(sandstile + "session new agent"))
	const request = `vars=$(` + sandstile + `env agent --home /home/agent); eval "$vars"
		curl -fsS https://api.anthropic.com/v1/models -H "x-api-key: $ANTHROPIC_API_KEY"`
	m.run(inside(request), "has the real key: true")

	m.run(inside("systemctl kill --signal=KILL sandstile"))
	m.eventually(inside(`test "$(systemctl show -P NRestarts sandstile)" = 1; ` + sandstile + "health"))
	m.run(inside(request), "has the real key: true")

	m.run(inside(`systemctl stop sandstile
		echo sandstile:x:900:900::/:/bin/false >>/etc/passwd; echo sandstile:x:900: >>/etc/group
		chgrp sandstile /etc/sandstile/config.yaml; chmod 640 /etc/sandstile/config.yaml
		systemctl start sandstile`))
	m.eventually(inside(sandstile + "health"))

	m.run(inside(configure("deny: [denied.test]")+"systemctl reload sandstile; "+sandstile+"rules"), "denied.test")
	m.wantFailure(inside(configure("mistake: true")+"systemctl reload sandstile"), "Job for sandstile.service failed")
	m.eventually(inside("journalctl -u sandstile"), "the old one stays")
	m.run(inside(request), "has the real key: true")
	m.run(inside("systemctl stop sandstile; systemctl show -p Result -p ExecMainStatus sandstile"), "Result=success", "ExecMainStatus=0")
}
