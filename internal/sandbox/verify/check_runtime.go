//go:build linux

package verify

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

const fixRuntime = "Do not mount it, nor a folder that holds it: whoever reaches a runtime can start a container outside the sandbox."

// These constants limit how far a folder is searched for sockets, and how many sockets are contacted.
const (
	maxSearchDepth   = 3
	maxSearchEntries = 20_000
	maxSockets       = 256
)

var (
	runtimeVariables = []string{"DOCKER_HOST", "CONTAINER_HOST", "CONTAINERD_ADDRESS", "CONTAINER_RUNTIME_ENDPOINT", "BUILDKIT_HOST"}
	runtimeName      = regexp.MustCompile(`(?:^|[/@])(?:(?:cri-)?dockerd?|dockershim|containerd|podman|cri-?o|buildkitd?)\b[^/]*$`)
	// socketPatterns are tried beneath the root, the home and every mounted folder. They find the
	// usual sockets even in a folder that is too large to search.
	socketPatterns = []string{
		"run/*.sock", "run/*/*.sock", "run/k3s/containerd/*.sock", "run/user/*/*.sock", "run/user/*/*/*.sock",
		"var/run/*.sock", "var/run/*/*.sock", "var/snap/*/common/run/*.sock", ".docker/*/*.sock",
	}
)

// checkRuntime checks that the sandbox cannot reach a container runtime.
func (v *verifier) checkRuntime(ctx context.Context) []finding {
	findings := []finding{okFinding("No container runtime's socket is in sight.")}
	mounts, err := v.files.mounts()
	if err != nil {
		findings = append(findings, cannotInspect("the mounts", err))
	}

	// Someone mounted or named these sockets on purpose, so one that cannot be identified does not
	// pass.
	var explicit []string
	origins := map[string]string{}
	for _, m := range mounts {
		if m.info.Mode().Type() == fs.ModeSocket {
			explicit, origins[m.name] = append(explicit, m.name), m.origin
		}
	}
	for _, variable := range runtimeVariables {
		if name := strings.TrimPrefix(v.getenv(variable), "unix://"); path.IsAbs(name) {
			explicit = append(explicit, name)
		} else if name != "" {
			findings = append(findings, openFinding("Unset it, and keep that runtime off the sandbox's network.", "%s names a container runtime.", variable))
		}
	}

	sockets := slices.DeleteFunc(v.files.uniqueFiles(slices.Concat(explicit, v.searchSockets(mounts))), func(name string) bool {
		info, err := v.files.stat(name)
		return err != nil || info.Mode().Type() != fs.ModeSocket
	})
	if len(sockets) > maxSockets {
		findings = append(findings, unknownFinding("Mount fewer folders that hold sockets.", "%d sockets are too many to try.", len(sockets)))
		sockets = sockets[:maxSockets]
	}
	findings = append(findings, v.checkAbstractSockets()...)
	perSocket := mapConcurrently(sockets, func(name string) []finding {
		return v.checkSocket(ctx, name, origins[name], slices.Contains(explicit, name))
	})
	return append(findings, slices.Concat(perSocket...)...)
}

// searchSockets returns candidate paths for sockets in the usual folders and in every mounted folder.
func (v *verifier) searchSockets(mounts []mount) (names []string) {
	folders := []string{"/run", "/var/run", "/tmp", v.getenv("XDG_RUNTIME_DIR"), v.getenv("HOME")}
	for _, m := range mounts {
		if m.info.IsDir() {
			folders = append(folders, m.name)
		}
	}
	folders = v.files.uniqueFiles(slices.DeleteFunc(folders, func(folder string) bool { return !path.IsAbs(folder) || folder == "/" }))
	for _, folder := range append([]string{"/"}, folders...) {
		for _, pattern := range socketPatterns {
			names = append(names, v.files.glob(folder, pattern)...)
		}
	}
	for _, folder := range folders {
		names = append(names, v.files.findSockets(folder)...)
	}
	return names
}

// findSockets searches a folder breadth first, without following symlinks.
func (fsys fileSystem) findSockets(folder string) (sockets []string) {
	level, budget := []string{folder}, maxSearchEntries
	for range maxSearchDepth {
		var deeper []string
		for _, folder := range level {
			// On an error, ReadDir still returns the entries that it could read.
			entries, _ := os.ReadDir(fsys.realPath(folder))
			for _, entry := range entries {
				if name := path.Join(folder, entry.Name()); entry.IsDir() {
					deeper = append(deeper, name)
				} else if entry.Type() == fs.ModeSocket {
					sockets = append(sockets, name)
				}
			}
			budget -= len(entries)
			if budget <= 0 {
				return sockets
			}
		}
		level = deeper
	}
	return sockets
}

// checkAbstractSockets looks for a runtime's abstract Unix sockets, which have no file. They are
// visible if the sandbox shares the host's network namespace.
func (v *verifier) checkAbstractSockets() (findings []finding) {
	proc, err := v.files.proc()
	if err != nil {
		// checkRuntime has already reported this error for the mounts.
		return nil
	}
	table, err := proc.NetUNIX()
	if err != nil {
		return []finding{cannotInspect("the sockets", err)}
	}
	for _, row := range table.Rows {
		first, _, _ := strings.Cut(strings.TrimLeft(row.Path, "@/"), "/")
		if strings.HasPrefix(row.Path, "@") && runtimeName.MatchString(first) {
			findings = append(findings, openFinding("Give the sandbox a network of its own, not the host's.", "%s is a container runtime's abstract socket.", row.Path))
		}
	}
	return findings
}

// checkSocket identifies a socket by its name or by its answer. A runtime's socket counts even if it
// is stale or this user may not connect, because a restart or a group membership would open it.
func (v *verifier) checkSocket(ctx context.Context, name, origin string, explicit bool) []finding {
	if runtimeName.MatchString(name) || runtimeName.MatchString(strings.TrimSuffix(origin, "//deleted")) {
		return []finding{openFinding(fixRuntime, "%s is a container runtime's socket.", name)}
	}
	const settingsFrame = 4 // HTTP/2 frame type (RFC 9113, section 6.5)
	answer, err := v.files.pingSocket(ctx, name)
	lower := bytes.ToLower(answer)
	switch {
	case bytes.HasPrefix(lower, []byte("http/")) && bytes.Contains(lower, []byte("api-version:")):
		return []finding{openFinding(fixRuntime, "%s answers as Docker or Podman does.", name)}
	case len(answer) > 3 && answer[0] == 0 && answer[3] == settingsFrame:
		return []finding{unknownFinding(fixRuntime, "%s speaks gRPC, as containerd and CRI-O do.", name)}
	case explicit && len(answer) == 0 && err != nil:
		return []finding{unknownFinding(fixRuntime, "%s is a socket that does not say what it is.", name)}
	}
	return nil
}

// pingSocket sends Docker's /_ping request, which has no effect, and returns the start of the answer.
func (fsys fileSystem) pingSocket(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	conn, err := fsys.dialSocket(ctx, name)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	// If the write fails, the read fails too.
	_, _ = io.WriteString(conn, "GET /_ping HTTP/1.0\r\nHost: localhost\r\n\r\n")
	answer, err := io.ReadAll(io.LimitReader(conn, 4<<10))
	if !isTimeout(err) {
		// The server closed the connection on an HTTP request, which no runtime does.
		err = nil
	}
	return answer, err
}
