//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const kubeconfig = `
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: sandstile}}]
clusters: [{name: test, cluster: {server: "https://192.0.2.1:6443", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: made-up-token}}]
`

// A cluster is a real kube-apiserver with etcd. It has no controllers and no nodes unless addNode
// is called, so a test either does that or plays the kubelet itself.
type cluster struct{ *machine }

func newCluster(t *testing.T) cluster {
	c := cluster{newStoppedMachine(t)}
	c.writeFile(".kube/config", kubeconfig)
	c.writeFile("tokens.csv", "made-up-token,test,1,system:masters\n")
	c.run("openssl ecparam -name prime256v1 -genkey -noout -out accounts.key && ln -s '" + repoPath(t, "deploy") + "' deploy")
	c.startDaemon("etcd", "etcd --data-dir=etcd")
	c.startDaemon("apiserver", "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=.kube --token-auth-file=tokens.csv"+
		" --kubelet-preferred-address-types=InternalIP --advertise-address=192.0.2.1 --service-cluster-ip-range=10.96.0.0/16"+
		" --service-account-issuer=test --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"+
		" --allow-privileged") // With this flag, only Pod Security refuses a privileged pod.
	c.eventually("test -s .kube/apiserver.crt && kubectl get --raw /readyz")
	return c
}

// kubeGet returns a part of an object, such as ".spec" of "service/a".
func kubeGet[T any](c cluster, object, path string) (value T) {
	c.t.Helper()
	text := assert.Must(c.command("kubectl get " + object + " -o 'jsonpath={" + path + "}'").Output())(c.t)
	assert.NoError(c.t, json.Unmarshal(text, &value))
	return value
}

// createPodScript returns a script that creates a pod from a workload's template. The changes are
// JSON members, which are merged into the pod's spec.
func (c cluster) createPodScript(name, workload, changes string) string {
	template := kubeGet[struct {
		Metadata struct{ Labels json.RawMessage }
		Spec     json.RawMessage
	}](c, workload, ".spec.template")
	c.writeFile("pod.json", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q, "labels": %s}, "spec": %s}`,
		name, template.Metadata.Labels, template.Spec))
	return `kubectl patch --local -f pod.json -o json -p '{"spec": {` + changes + `}}' | kubectl create -f -`
}

// A podSpec has the fields of a Kubernetes PodSpec that the tests read.
type podSpec struct {
	InitContainers, Containers []podContainer
	SecurityContext            struct{ RunAsUser, RunAsGroup, FSGroup int }
	Volumes                    []podVolume
}

type podVolume struct {
	Name      string
	ConfigMap *struct{ Name string }
	Secret    *struct {
		SecretName  string
		DefaultMode os.FileMode
	}
	PersistentVolumeClaim *struct{ ClaimName string }
}

type podContainer struct {
	Image, WorkingDir string
	Command, Args     []string
	Env               []struct{ Name, Value string }
	Ports             []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	StartupProbe, LivenessProbe, ReadinessProbe struct {
		Exec    struct{ Command []string }
		HTTPGet struct{ Path, Port string }
	}
}

// port returns the number of a named port, or 0 if there is none.
func (c podContainer) port(name string) int {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

// commandLine returns the container's command and arguments, quoted for the shell.
func (c podContainer) commandLine() string {
	if len(c.Command) == 0 {
		return "sandstile " + shellQuote(c.Args...)
	}
	return shellQuote(c.Command...) + " " + shellQuote(c.Args...)
}

// createVolumes creates a pod's volumes as folders in the home, with the group and modes that the
// kubelet sets for an fsGroup.
func (c cluster) createVolumes(pod string, spec podSpec) {
	for _, volume := range spec.Volumes {
		folder := filepath.Join(c.home, pod, volume.Name)
		assert.NoError(c.t, os.MkdirAll(folder, 0o700))
		switch {
		case volume.ConfigMap != nil:
			for name, text := range kubeGet[map[string]string](c, "configmap/"+volume.ConfigMap.Name, ".data") {
				assert.NoError(c.t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
			}
		case volume.Secret != nil:
			for name, content := range kubeGet[map[string][]byte](c, "secret/"+volume.Secret.SecretName, ".data") {
				assert.NoError(c.t, os.WriteFile(filepath.Join(folder, name), content, volume.Secret.DefaultMode))
			}
		case volume.PersistentVolumeClaim != nil:
			c.run("kubectl get pvc/" + volume.PersistentVolumeClaim.ClaimName)
		}
		c.run(fmt.Sprintf("chgrp -R %d %s && chmod 2770 %[2]s", spec.SecurityContext.FSGroup, shellQuote(folder)))
	}
}

// containerPrefix returns the start of a command line that imitates a container. The command runs
// as the container's user, with its variables and volumes, in a root that the user cannot write to.
func (c cluster) containerPrefix(pod string, spec podSpec, container podContainer) string {
	script := []string{
		`set -e; cd ` + shellQuote(c.home) + `; root=$PWD/root; mkdir -p "$root"; mount -t tmpfs -o mode=755 root "$root"`,
		`folder() { mkdir -p "$root$2"; mount --bind -o "$3" "$1" "$root$2"; }`,
		`file() { install -D -m "$3" "$1" "$root$2"; }`,
		`folder /dev /dev ro; folder /proc /proc ro; file /etc/resolv.conf /etc/resolv.conf 644`,
	}
	variables := []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	if strings.HasPrefix(container.Image, "sandstile:") {
		script = append(script, `file "$(command -v sandstile)" /usr/local/bin/sandstile 755`,
			`file system-roots.pem /etc/ssl/certs/ca-certificates.crt 644`)
		variables = append(variables, "XDG_CONFIG_HOME=/etc")
	} else {
		script = append(script, `for f in /usr /bin /lib*; do folder "$f" "$f" ro; done`)
	}
	for _, mount := range container.VolumeMounts {
		access := "rw"
		if mount.ReadOnly {
			access = "ro"
		}
		script = append(script, "folder "+shellQuote(filepath.Join(pod, mount.Name), mount.MountPath, access))
	}
	for _, variable := range container.Env {
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	script = append(script, fmt.Sprintf(`exec env -i %s unshare --root="$root" --wd=%s --setuid=%d --setgid=%d "$@"`,
		shellQuote(variables...), shellQuote("/"+container.WorkingDir), spec.SecurityContext.RunAsUser, spec.SecurityContext.RunAsGroup))
	return "unshare --mount sh -c " + shellQuote(strings.Join(script, "\n")) + " sh "
}
