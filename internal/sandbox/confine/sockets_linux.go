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

func restrictSockets(keepIPv6 bool) error {
	links, err := externalInterfaces()
	// Without netlink the interfaces are unknown, and the worst case is assumed.
	linksUnknown := err != nil
	p := allowIP
	switch {
	case !keepIPv6 && (linksUnknown || slices.ContainsFunc(links, hasIPv6)):
		return installFilter(allowIPv4)
	case linksUnknown || len(links) > 0:
	case hasVsock():
		p = denyVsock
	default:
		return nil
	}
	if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set == 1 {
		// The error is ignored: an emulator of another processor has no seccomp, and its sandbox must
		// still start.
		_ = installFilter(p)
	}
	return nil
}

// hasVsock reports whether the kernel supports vsock, as the kernels of virtual machines and their
// hosts do. It returns true if it cannot tell.
func hasVsock() bool {
	devices, err := os.ReadFile("/proc/misc")
	return err != nil || slices.Contains(strings.Fields(string(devices)), "vsock")
}

// externalInterfaces returns the interfaces that are up, except loopback.
func externalInterfaces() ([]net.Interface, error) {
	links, err := net.Interfaces()
	return slices.DeleteFunc(links, func(link net.Interface) bool {
		return link.Flags&net.FlagUp == 0 || link.Flags&net.FlagLoopback != 0
	}), err
}

// hasIPv6 reports whether IPv6 is enabled on an interface. It reads the sysctl, because the address
// may be assigned a moment later. It returns true if it cannot tell.
func hasIPv6(link net.Interface) bool {
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(socket)
	}
	// Another seccomp filter may deny the socket but still allow io_uring, so a failure counts only if
	// the kernel itself lacks IPv6.
	if _, statErr := os.Stat("/proc/sys/net/ipv6"); errors.Is(err, unix.EAFNOSUPPORT) && errors.Is(statErr, os.ErrNotExist) {
		return false
	}
	disabled, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + link.Name + "/disable_ipv6")
	return strings.TrimSpace(string(disabled)) != "1"
}

// installFilter applies the filter to every thread, so that it holds whichever thread starts the
// command.
func installFilter(p policy) error {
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

	// no_new_privs applies only to the calling thread until TSYNC spreads it to the others.
	runtime.LockOSThread()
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
