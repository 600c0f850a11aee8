//go:build e2e && linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A usage describes the resources of a process and its descendants.
type usage struct {
	cpu         time.Duration // since the start
	resident    int           // in bytes
	descriptors int
}

// These are fields of /proc/PID/stat, numbered as in proc(5), and the unit of its times.
const (
	stateField    = 3
	parentField   = 4
	userTimeField = 14 // the first of utime, stime, cutime and cstime
	lastTimeField = 17
	clockTick     = 10 * time.Millisecond
)

func readUsage(pid int) (usage, error) {
	members, err := processTree(pid)
	if err != nil {
		return usage{}, err
	}
	var u usage
	for _, member := range members {
		for _, ticks := range member.stat[userTimeField : lastTimeField+1] {
			u.cpu += time.Duration(ticks) * clockTick
		}
		// The resident size in smaps_rollup is exact, while /proc/PID/stat has only an estimate.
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

// A process has the numeric fields of /proc/PID/stat, indexed by their numbers in proc(5).
type process struct {
	pid  int
	stat [lastTimeField + 1]int
}

// processTree returns a running process, followed by its descendants.
func processTree(pid int) ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var members []process
	children := map[int][]process{}
	for _, entry := range entries {
		p, running := readProcess(entry.Name())
		if !running {
			continue
		}
		if p.pid == pid {
			members = append(members, p)
		} else {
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

// readProcess reads an entry of /proc. Running is false if the entry is not a process, or the process
// has exited.
func readProcess(name string) (p process, running bool) {
	stat, err := os.ReadFile(filepath.Join("/proc", name, "stat"))
	if err != nil {
		return p, false
	}
	p.pid, err = strconv.Atoi(name)
	if err != nil {
		return p, false
	}
	// The field before the state is the program's name, which may contain spaces.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	for i := parentField; i < len(p.stat); i++ {
		p.stat[i], err = strconv.Atoi(fields[i-stateField])
		if err != nil {
			return p, false
		}
	}
	return p, fields[0] != "Z"
}
