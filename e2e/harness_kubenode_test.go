//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	nodeAddr = "192.0.2.2"
	// nodeRootUID is the user that is root on the node. No account has this ID or the ones after it.
	nodeRootUID = 1_500_000_000
)

// nodeFiles has the node's configuration files, by their paths under /mnt.
var nodeFiles = map[string]string{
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

// A kubeNode is a cluster's node with a real kubelet, containerd, kube-proxy and bridge plugin. It
// runs in namespaces of its own, including a user namespace, so it can change no setting of this
// machine. Its only link leads to the tests' namespace, where every address is a test host.
type kubeNode struct {
	cluster
	files  string // the folder that the node sees as /mnt
	prefix string // the start of a command that runs on the node
}

// addNode starts a node, the scheduler and the controllers, and creates one persistent volume.
func (c cluster) addNode() kubeNode {
	files := assert.Must(os.MkdirTemp("", ""))(c.t) // The node's root user cannot read t.TempDir.
	c.t.Cleanup(func() { _ = os.RemoveAll(files) })
	assert.NoError(c.t, os.Chmod(files, 0o755))
	for name, content := range nodeFiles {
		assert.NoError(c.t, os.MkdirAll(filepath.Dir(filepath.Join(files, name)), 0o755))
		assert.NoError(c.t, os.WriteFile(filepath.Join(files, name), []byte(content), 0o644))
	}

	ids := []syscall.SysProcIDMap{{HostID: nodeRootUID, Size: 1 << 16}}
	pid1 := exec.CommandContext(c.t.Context(), "/usr/bin/catatonit", "-P") // Every process of the node ends with this one.
	pid1.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
	}
	assert.NoError(c.t, pid1.Start())
	c.t.Cleanup(func() { _ = pid1.Wait() })
	node := kubeNode{c, files, fmt.Sprintf("nsenter -t %d -U -n -m -p -u -i env -i PATH=/mnt:/usr/sbin:/usr/bin ", pid1.Process.Pid)}

	c.run(fmt.Sprintf(`set -e; ip link add worker up type veth peer name eth0 netns %d; ip address add 192.0.2.1/24 dev worker
		ip route add %s dev worker table local; install -m 644 .kube/apiserver.crt %s`, pid1.Process.Pid, nodeAddr, files))
	c.t.Cleanup(func() { _ = exec.Command("ip", "link", "del", "worker").Run() }) //nolint:noctx // the test's context has ended
	// /var/lib must look large, because the scheduler reserves 5 GiB of it for each sandbox.
	node.runOnNode(`mount --bind ` + files + ` /mnt; mount -t proc proc /proc; hostname worker
		for folder in /run /var/lib /var/log; do mount -t tmpfs -o size=100g tmpfs $folder; done; mkdir /var/lib/volume; mount --make-rshared /
		ip link set lo up; ip link set eth0 up; ip address add ` + nodeAddr + `/24 dev eth0; ip route add default via 192.0.2.1
		echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables; echo 1 >/proc/sys/net/bridge/bridge-nf-call-ip6tables`)

	node.startProgram("containerd", "--config=/mnt/containerd.toml")
	c.eventually(node.prefix + "ctr version")
	node.importImage("pause:test", "", "/bin/sleep", "2147483647")
	node.startProgram("kubelet", "--config=/mnt/kubelet.yaml --kubeconfig=/mnt/kubeconfig --node-ip="+nodeAddr)
	node.startProgram("kube-proxy", "--kubeconfig=/mnt/kubeconfig --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0")
	for _, program := range []string{"kube-controller-manager", "kube-scheduler"} {
		c.startDaemon(program, program+" --kubeconfig=.kube/config --leader-elect=false --secure-port=0")
	}
	c.writeFile("volume.yaml", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: state}, spec: {
		capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], local: {path: /var/lib/volume},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`)
	c.run("{ echo ---; cat volume.yaml; } | kubectl create -f -")
	return node
}

// forSubtest returns a copy of the node that reports failures to t.
func (node kubeNode) forSubtest(t *testing.T) kubeNode {
	return kubeNode{cluster{node.cluster.forSubtest(t)}, node.files, node.prefix}
}

// runOnNode runs a script in the node's namespaces.
func (node kubeNode) runOnNode(script string) string {
	node.t.Helper()
	return node.run(node.prefix + "sh -ec " + shellQuote(script))
}

// startProgram starts a program of this machine on the node. It runs a copy, because the node's
// root user may be unable to read the program's folder.
func (node kubeNode) startProgram(program, arguments string) {
	node.run(`install "$(command -v ` + program + `)" ` + node.files)
	node.startOnNode(program, program+" "+arguments)
}

// startOnNode starts a script as a child of the node's PID 1, with its output in NAME.log. As the
// child of a killed nsenter, it would become a zombie of the test process, and the node could not end.
func (node kubeNode) startOnNode(name, script string) {
	node.run(node.prefix + "sh -c " + shellQuote("{ "+script+"; } &") + " >" + name + ".log 2>&1")
	node.t.Cleanup(func() { node.showLogOnFailure(name) })
}

// importImage builds an image for the node from busybox and whatever script adds to the current
// folder. In that script, `add PROGRAM` copies a program of this machine with its libraries.
func (node kubeNode) importImage(name, script string, entrypoint ...string) {
	node.t.Helper()
	config := fmt.Sprintf(`{"os": "linux", "architecture": "%%s", "rootfs": {"type": "layers", "diff_ids": ["sha256:%%s"]},
		"config": {"Env": ["PATH=/usr/local/bin:/bin", "XDG_CONFIG_HOME=/etc"], "Entrypoint": ["%s"]}}`, strings.Join(entrypoint, `", "`))
	node.run(`set -e; rm -rf image; mkdir -p image/root/bin image/root/usr/local/bin; cd image/root
		add() {
			cp "$(command -v $1)" usr/local/bin/
			for library in $(ldd "$(command -v $1)" 2>/dev/null | grep -o '/[^ ]*'); do cp -L --parents $library .; done
		}
		cp "$(command -v busybox)" bin/; for applet in $(busybox --list); do [ -e bin/$applet ] || ln -s busybox bin/$applet; done
		` + script + `
		tar -cf ../layer.tar .; cd ..
		printf ` + shellQuote(config) + ` "$(dpkg --print-architecture)" "$(sha256sum <layer.tar | cut -c1-64)" >config.json
		echo '[{"Config": "config.json", "RepoTags": ["` + name + `"], "Layers": ["layer.tar"]}]' >manifest.json
		tar -c manifest.json config.json layer.tar | ` + node.prefix + `ctr -n k8s.io images import --snapshotter=native -`)
}

// enforcePolicies starts kube-router. Without it, nothing on the node enforces NetworkPolicies.
func (node kubeNode) enforcePolicies() {
	node.startProgram("kube-router", "--kubeconfig=/mnt/kubeconfig --hostname-override=worker --run-router=false --run-service-proxy=false"+
		" --service-cluster-ip-range=10.96.0.0/16")
}
