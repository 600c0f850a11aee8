//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	workerAddr = "192.0.2.2"
	// workerRoot is the user that is root on the worker. No account has it or the ids after it.
	workerRoot = 1_500_000_000
)

var workerFiles = map[string]string{
	"kubeconfig": kubeconfig,
	"containerd.toml": `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:test"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
containerd = {snapshotter = "native"}
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/mnt/cni"}
`,
	"cni/pods.conflist": `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
		"ipMasq": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}`,
	"kubelet.yaml": `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
`,
}

// A worker is a cluster's node with a real kubelet, containerd, kube-proxy and bridge plugin. It has
// namespaces of its own, a user namespace too, so that it can change no setting of this machine. Its one
// link leads to the tests' namespace, where every address is a test host. Its files are in /mnt.
type worker struct {
	cluster
	files  string
	inside string // the start of a command that runs on the worker
}

func (c cluster) addWorker() worker {
	files := assert.Must(os.MkdirTemp("", ""))(c.t) // the test's own folder is closed to the worker's root
	c.t.Cleanup(func() { _ = os.RemoveAll(files) })
	assert.NoError(c.t, os.Chmod(files, 0o755))
	for name, content := range workerFiles {
		assert.NoError(c.t, os.MkdirAll(filepath.Dir(filepath.Join(files, name)), 0o755))
		assert.NoError(c.t, os.WriteFile(filepath.Join(files, name), []byte(content), 0o644))
	}

	ids := []syscall.SysProcIDMap{{HostID: workerRoot, Size: 1 << 16}}
	first := exec.CommandContext(c.t.Context(), "/usr/bin/catatonit", "-P") // all else on the worker ends with it
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
	}
	assert.NoError(c.t, first.Start())
	c.t.Cleanup(func() { _ = first.Wait() })
	w := worker{c, files, fmt.Sprintf("nsenter -t %d -U -n -m -p -u -i env -i PATH=/mnt:/usr/sbin:/usr/bin ", first.Process.Pid)}

	c.run(fmt.Sprintf(`set -e; ip link add worker up type veth peer name eth0 netns %d; ip address add 192.0.2.1/24 dev worker
		ip route add %s dev worker table local; install -m 644 .kube/apiserver.crt %s`, first.Process.Pid, workerAddr, files))
	c.t.Cleanup(func() { _ = exec.Command("ip", "link", "del", "worker").Run() }) //nolint:noctx // the test's context has ended
	// The scheduler goes by the size of /var/lib, of which each sandbox claims 5 GiB.
	w.script(`mount --bind ` + files + ` /mnt; mount -t proc proc /proc; hostname worker
		for folder in /run /var/lib /var/log; do mount -t tmpfs -o size=100g tmpfs $folder; done; mkdir /var/lib/volume; mount --make-rshared /
		ip link set lo up; ip link set eth0 up; ip address add ` + workerAddr + `/24 dev eth0; ip route add default via 192.0.2.1
		echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables; echo 1 >/proc/sys/net/bridge/bridge-nf-call-ip6tables`)

	w.start("containerd", "--config=/mnt/containerd.toml")
	c.eventually(w.inside + "ctr version")
	w.importImage("pause:test", "", "/bin/sleep", "2147483647")
	w.start("kubelet", "--config=/mnt/kubelet.yaml --kubeconfig=/mnt/kubeconfig --node-ip="+workerAddr)
	w.start("kube-proxy", "--kubeconfig=/mnt/kubeconfig --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0")
	for _, program := range []string{"kube-controller-manager", "kube-scheduler"} {
		c.keepRunning(program, program+" --kubeconfig=.kube/config --leader-elect=false --secure-port=0")
	}
	c.write("volume.yaml", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: state}, spec: {
		capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], local: {path: /var/lib/volume},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`)
	c.run("{ echo ---; cat volume.yaml; } | kubectl create -f -")
	return w
}

func (w worker) script(script string) string {
	w.t.Helper()
	return w.run(w.inside + "sh -ec " + shellWords(script))
}

// start runs a copy of a program, since its own folder may be closed to the worker's root.
func (w worker) start(program, arguments string) {
	w.run(`install "$(command -v ` + program + `)" ` + w.files)
	w.background(program, program+" "+arguments)
}

// background leaves a script to the worker's first process. As the child of a killed nsenter it would
// become a zombie of the tests' process, and the worker could not end.
func (w worker) background(name, script string) {
	w.run(w.inside + "sh -c " + shellWords("{ "+script+"; } &") + " >" + name + ".log 2>&1")
	w.t.Cleanup(func() { w.showLogOnFailure(name) })
}

// importImage makes an image of busybox and of what a script adds to the current folder. In
// that script, `add PROGRAM` copies a program of this machine with its libraries.
func (w worker) importImage(name, script string, entrypoint ...string) {
	w.t.Helper()
	config := fmt.Sprintf(`{"os": "linux", "architecture": "%%s", "rootfs": {"type": "layers", "diff_ids": ["sha256:%%s"]},
		"config": {"Env": ["PATH=/usr/local/bin:/bin", "XDG_CONFIG_HOME=/etc"], "Entrypoint": ["%s"]}}`, strings.Join(entrypoint, `", "`))
	w.run(`set -e; rm -rf image; mkdir -p image/root/bin image/root/usr/local/bin; cd image/root
		add() {
			cp "$(command -v $1)" usr/local/bin/
			for library in $(ldd "$(command -v $1)" 2>/dev/null | grep -o '/[^ ]*'); do cp -L --parents $library .; done
		}
		cp "$(command -v busybox)" bin/; for applet in $(busybox --list); do [ -e bin/$applet ] || ln -s busybox bin/$applet; done
		` + script + `
		tar -cf ../layer.tar .; cd ..
		printf ` + shellWords(config) + ` "$(dpkg --print-architecture)" "$(sha256sum <layer.tar | cut -c1-64)" >config.json
		echo '[{"Config": "config.json", "RepoTags": ["` + name + `"], "Layers": ["layer.tar"]}]' >manifest.json
		tar -c manifest.json config.json layer.tar | ` + w.inside + `ctr -n k8s.io images import --snapshotter=native -`)
}

// enforcePolicies starts kube-router, which is the only part that does.
func (w worker) enforcePolicies() {
	w.start("kube-router", "--kubeconfig=/mnt/kubeconfig --hostname-override=worker --run-router=false --run-service-proxy=false"+
		" --service-cluster-ip-range=10.96.0.0/16")
}
