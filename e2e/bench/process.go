//go:build e2e && linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// nobody is the user and the group of every proxy.
const nobody = 65534

// A home is a new folder that belongs to a proxy.
type home string

func newHome() (home, error) {
	folder, err := os.MkdirTemp("", "home")
	if err != nil {
		return "", err
	}
	return home(folder), os.Chown(folder, nobody, nobody)
}

func (h home) path(name string) string { return filepath.Join(string(h), name) }

func (h home) write(name string, content []byte) error {
	return errors.Join(os.WriteFile(h.path(name), content, 0o600), os.Chown(h.path(name), nobody, nobody))
}

// command runs as nobody, in a process group of its own, with only HOME in its environment.
func (h home) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Args[0] = cmd.Path // Squid starts its workers by this name
	cmd.Dir, cmd.Env = string(h), []string{"HOME=" + string(h)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

// A usage is what a process and its descendants hold, and have spent so far.
type usage struct {
	cpu         time.Duration
	resident    int // bytes
	descriptors int
}

// Fields of /proc/PID/stat, numbered as in proc(5), and the unit of its times.
const (
	stateField    = 3
	parentField   = 4
	userTimeField = 14 // then the system's time, and both for children that have ended
	lastTimeField = 17
	clockTick     = 10 * time.Millisecond
)

func usageOf(pid int) (usage, error) {
	members, err := family(pid)
	if err != nil {
		return usage{}, err
	}
	var u usage
	for _, member := range members {
		for _, ticks := range member.stat[userTimeField : lastTimeField+1] {
			u.cpu += time.Duration(ticks) * clockTick
		}
		// Unlike the count in stat, this one is exact.
		memory, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", member.pid))
		if err != nil {
			return usage{}, err
		}
		var kib int
		_, line, _ := strings.Cut(string(memory), "\nRss:")
		if _, err := fmt.Sscan(line, &kib); err != nil {
			return usage{}, fmt.Errorf("the memory of process %d: %w", member.pid, err)
		}
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", member.pid))
		if err != nil {
			return usage{}, err
		}
		u.resident += kib << 10
		u.descriptors += len(descriptors)
	}
	return u, nil
}

type process struct {
	pid  int
	stat [lastTimeField + 1]int
}

// family returns a running process, and then its descendants.
func family(pid int) ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var members []process
	children := map[int][]process{}
	for _, entry := range entries {
		if p, running := readProcess(entry.Name()); running && p.pid == pid {
			members = append(members, p)
		} else if running {
			children[p.stat[parentField]] = append(children[p.stat[parentField]], p)
		}
	}
	if members == nil {
		return nil, errors.New("the proxy has ended")
	}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].pid]...)
	}
	return members, nil
}

func readProcess(name string) (p process, running bool) {
	stat, err := os.ReadFile(filepath.Join("/proc", name, "stat"))
	if err != nil {
		return p, false
	}
	if p.pid, err = strconv.Atoi(name); err != nil {
		return p, false
	}
	// The field before the state is the program's name, in which there may be spaces.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	for i := parentField; i < len(p.stat); i++ {
		if p.stat[i], err = strconv.Atoi(fields[i-stateField]); err != nil {
			return p, false
		}
	}
	return p, fields[0] != "Z"
}

// killFamily ends a process and its descendants, and waits for them.
func killFamily(cmd *exec.Cmd) error {
	members, err := family(cmd.Process.Pid)
	for _, member := range members {
		_ = syscall.Kill(member.pid, syscall.SIGKILL) // a helper may have followed its parent already
	}
	_ = cmd.Wait() // it reports the signal
	// A worker holds the proxy's port until it has ended.
	for _, member := range members {
		err = errors.Join(err, eventually(time.Millisecond, func() (bool, error) {
			if _, running := readProcess(strconv.Itoa(member.pid)); running {
				return false, fmt.Errorf("process %d does not end", member.pid)
			}
			return true, nil
		}))
	}
	return err
}
