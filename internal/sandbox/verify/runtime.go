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

// How far a folder is searched for sockets, and how many of them are greeted.
const (
	maxSearchDepth   = 3
	maxSearchEntries = 20_000
	maxSockets       = 256
)

var (
	runtimeVariables = []string{"DOCKER_HOST", "CONTAINER_HOST", "CONTAINERD_ADDRESS", "CONTAINER_RUNTIME_ENDPOINT", "BUILDKIT_HOST"}
	runtimeName      = regexp.MustCompile(`(?:^|[/@])(?:(?:cri-)?dockerd?|dockershim|containerd|podman|cri-?o|buildkitd?)\b[^/]*$`)
	// usualSockets are looked for beneath the root, the home and every mounted folder,
	// however full those are.
	usualSockets = []string{
		"run/*.sock", "run/*/*.sock", "run/k3s/containerd/*.sock", "run/user/*/*.sock", "run/user/*/*/*.sock",
		"var/run/*.sock", "var/run/*/*.sock", "var/snap/*/common/run/*.sock", ".docker/*/*.sock",
	}
)

func (s *sandbox) checkRuntime(ctx context.Context) []finding {
	findings := []finding{closed("No container runtime's socket is in sight.")}
	mounts, err := s.disk.mounts()
	if err != nil {
		findings = append(findings, unseen("the mounts", err))
	}

	// These were put here on purpose, so one that cannot be told apart does not pass.
	var given []string
	origins := map[string]string{}
	for _, m := range mounts {
		if m.info.Mode().Type() == fs.ModeSocket {
			given, origins[m.name] = append(given, m.name), m.origin
		}
	}
	for _, variable := range runtimeVariables {
		if name := strings.TrimPrefix(s.getenv(variable), "unix://"); path.IsAbs(name) {
			given = append(given, name)
		} else if name != "" {
			findings = append(findings, open("Unset it, and keep that runtime off the sandbox's network.", "%s names a container runtime.", variable))
		}
	}

	sockets := slices.DeleteFunc(s.disk.distinctFiles(slices.Concat(given, s.searchSockets(mounts))), func(name string) bool {
		info, err := s.disk.stat(name)
		return err != nil || info.Mode().Type() != fs.ModeSocket
	})
	if len(sockets) > maxSockets {
		findings = append(findings, unknown("Mount fewer folders that hold sockets.", "%d sockets are too many to try.", len(sockets)))
		sockets = sockets[:maxSockets]
	}
	return slices.Concat(findings, s.abstractSockets(), slices.Concat(each(sockets, func(name string) []finding {
		return s.judgeSocket(ctx, name, origins[name], slices.Contains(given, name))
	})...))
}

func (s *sandbox) searchSockets(mounts []mount) (names []string) {
	folders := []string{"/run", "/var/run", "/tmp", s.getenv("XDG_RUNTIME_DIR"), s.getenv("HOME")}
	for _, m := range mounts {
		if m.info.IsDir() {
			folders = append(folders, m.name)
		}
	}
	folders = s.disk.distinctFiles(slices.DeleteFunc(folders, func(folder string) bool { return !path.IsAbs(folder) || folder == "/" }))
	for _, folder := range append([]string{"/"}, folders...) {
		for _, pattern := range usualSockets {
			names = append(names, s.disk.glob(folder, pattern)...)
		}
	}
	for _, folder := range folders {
		names = append(names, s.disk.socketsIn(folder)...)
	}
	return names
}

// socketsIn searches breadth first, and follows no link.
func (d disk) socketsIn(folder string) (sockets []string) {
	level, budget := []string{folder}, maxSearchEntries
	for range maxSearchDepth {
		var deeper []string
		for _, folder := range level {
			entries, _ := os.ReadDir(d.locate(folder)) // it returns those that it could read
			for _, entry := range entries {
				if name := path.Join(folder, entry.Name()); entry.IsDir() {
					deeper = append(deeper, name)
				} else if entry.Type() == fs.ModeSocket {
					sockets = append(sockets, name)
				}
			}
			if budget -= len(entries); budget <= 0 {
				return sockets
			}
		}
		level = deeper
	}
	return sockets
}

// abstractSockets have no file. A runtime's are in sight where the network is the host's.
func (s *sandbox) abstractSockets() (findings []finding) {
	proc, err := s.disk.proc()
	if err != nil {
		return nil // as reported for the mounts
	}
	table, err := proc.NetUNIX()
	if err != nil {
		return []finding{unseen("the sockets", err)}
	}
	for _, row := range table.Rows {
		if first, _, _ := strings.Cut(strings.TrimLeft(row.Path, "@/"), "/"); strings.HasPrefix(row.Path, "@") && runtimeName.MatchString(first) {
			findings = append(findings, open("Give the sandbox a network of its own, not the host's.", "%s is a container runtime's abstract socket.", row.Path))
		}
	}
	return findings
}

// judgeSocket counts a runtime's socket even if it is closed to this user, or stale: a
// group or a restart would open it.
func (s *sandbox) judgeSocket(ctx context.Context, name, origin string, given bool) []finding {
	if runtimeName.MatchString(name) || runtimeName.MatchString(strings.TrimSuffix(origin, "//deleted")) {
		return []finding{open(fixRuntime, "%s is a container runtime's socket.", name)}
	}
	const settingsFrame = 4 // RFC 9113, section 6.5
	answer, err := s.disk.greet(ctx, name)
	head := bytes.ToLower(answer)
	switch {
	case bytes.HasPrefix(head, []byte("http/")) && bytes.Contains(head, []byte("api-version:")):
		return []finding{open(fixRuntime, "%s answers as Docker or Podman does.", name)}
	case len(answer) > 3 && answer[0] == 0 && answer[3] == settingsFrame:
		return []finding{unknown(fixRuntime, "%s speaks gRPC, as containerd and CRI-O do.", name)}
	case given && len(answer) == 0 && err != nil:
		return []finding{unknown(fixRuntime, "%s is a socket that does not say what it is.", name)}
	}
	return nil
}

// greet sends the one request of Docker's API that does nothing, and returns the start
// of whatever comes back.
func (d disk) greet(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, nearPatience)
	defer cancel()
	conn, err := d.dialSocket(ctx, name)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_, _ = io.WriteString(conn, "GET /_ping HTTP/1.0\r\nHost: localhost\r\n\r\n") // the read tells what became of it
	answer, err := io.ReadAll(io.LimitReader(conn, 4<<10))
	if !isTimeout(err) {
		err = nil // it hung up on HTTP, as no runtime does
	}
	return answer, err
}
