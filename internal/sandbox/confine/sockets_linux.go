package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func sockets(options Options) error {
	links, err := outwardLinks()
	unseen := err != nil // without netlink, the worst is assumed
	p := plainIP
	switch {
	case !options.KeepIPv6 && (unseen || slices.ContainsFunc(links, hasIPv6)):
		return install(plainIPv4)
	case unseen || len(links) > 0:
	case hasVsock():
		p = noVsock
	default:
		return nil
	}
	if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set == 1 {
		_ = install(p) // an emulator of another processor has no seccomp, and its sandbox must still start
	}
	return nil
}

// hasVsock reports whether the kernel has vsock, as that of a virtual machine or of its host does. In doubt it says yes.
func hasVsock() bool {
	devices, err := os.ReadFile("/proc/misc")
	return err != nil || slices.Contains(strings.Fields(string(devices)), "vsock")
}

// outwardLinks returns the interfaces that are up, without loopback.
func outwardLinks() ([]net.Interface, error) {
	links, err := net.Interfaces()
	return slices.DeleteFunc(links, func(link net.Interface) bool {
		return link.Flags&net.FlagUp == 0 || link.Flags&net.FlagLoopback != 0
	}), err
}

// hasIPv6 goes by the interface's setting, because its address may come a moment later. In doubt it says yes.
func hasIPv6(link net.Interface) bool {
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(socket)
	}
	// A filter of someone else's may deny the socket and leave io_uring, so only the kernel's own lack of IPv6 counts.
	if _, missing := os.Stat("/proc/sys/net/ipv6"); errors.Is(err, unix.EAFNOSUPPORT) && errors.Is(missing, os.ErrNotExist) {
		return false
	}
	disabled, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + link.Name + "/disable_ipv6")
	return strings.TrimSpace(string(disabled)) != "1"
}

// install puts the filter on every thread, so that it holds whichever of them starts the command.
func install(p policy) error {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)
	}
	assembled, err := bpf.Assemble(p.program())
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(assembled))
	for i, raw := range assembled {
		filter[i] = unix.SockFilter{Code: raw.Op, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}

	runtime.LockOSThread() // no_new_privs is the thread's own until the filter spreads it
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	switch {
	case errno != 0:
		return os.NewSyscallError("seccomp", errno)
	case thread != 0:
		return fmt.Errorf("seccomp: thread %d has another filter", thread)
	}
	return nil
}
