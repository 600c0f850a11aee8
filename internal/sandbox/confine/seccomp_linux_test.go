package confine

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// runFilter runs the filter in a BPF interpreter, which can simulate any architecture, and returns the
// errno or 0. The end-to-end tests run it in the kernel.
func runFilter(t *testing.T, p policy, arch, call uint32, arguments ...uint32) unix.Errno {
	t.Helper()
	data := make([]byte, 64)
	// The interpreter loads words in network byte order.
	binary.BigEndian.PutUint32(data, call)
	binary.BigEndian.PutUint32(data[4:], arch)
	for i, argument := range arguments {
		binary.BigEndian.PutUint32(data[16+8*i:], argument)
		// The kernel ignores the upper 32 bits, so the filter must ignore them too.
		binary.BigEndian.PutUint32(data[20+8*i:], 0xdead)
	}
	verdict := uint32(assert.Must(assert.Must(bpf.NewVM(p.program()))(t).Run(data))(t))
	if verdict != unix.SECCOMP_RET_ALLOW && (verdict&unix.SECCOMP_RET_ACTION_FULL != unix.SECCOMP_RET_ERRNO || verdict&unix.SECCOMP_RET_DATA == 0) {
		t.Fatalf("got the verdict %#x, want to allow or an error", verdict)
	}
	return unix.Errno(verdict & unix.SECCOMP_RET_DATA)
}

func TestFilterEnforcesPolicyOnEveryABI(t *testing.T) {
	const family, protocol, kind = unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT, unix.ESOCKTNOSUPPORT
	policies := [3]policy{denyVsock, allowIP, allowIPv4}
	sockets := map[[3]uint32][3]unix.Errno{
		{unix.AF_UNIX, unix.SOCK_SEQPACKET}:                                       {},
		{unix.AF_NETLINK, unix.SOCK_RAW}:                                          {},
		{unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC}: {},
		{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_TCP}:                        {},
		{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP}:                      {},
		{unix.AF_INET, unix.SOCK_DGRAM}:                                           {},
		{unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_UDP}:                         {},
		{unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP}:                        {0, protocol, protocol},
		{unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_UDPLITE}:                     {0, protocol, protocol},
		{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP}:                       {0, protocol, protocol},
		{unix.AF_INET, unix.SOCK_SEQPACKET}:                                       {0, kind, kind},
		{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP}:                           {0, kind, kind},
		{unix.AF_INET, unix.SOCK_PACKET}:                                          {0, kind, kind},
		{unix.AF_INET6, unix.SOCK_STREAM}:                                         {0, 0, family},
		{unix.AF_INET6, unix.SOCK_DGRAM}:                                          {0, 0, family},
		{unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_ICMPV6}:                     {0, 0, family},
		{unix.AF_PACKET, unix.SOCK_RAW}:                                           {0, family, family},
		{unix.AF_VSOCK, unix.SOCK_STREAM}:                                         {family, family, family},
		{unix.AF_SMC, unix.SOCK_STREAM, 1}:                                        {0, family, family}, // SMC can fall back to TCP over IPv6.
	}
	for name, abi := range map[string]struct{ arch, socket, ioURing, other uint32 }{
		"amd64": {unix.AUDIT_ARCH_X86_64, 41, 425, 359},
		"x32":   {unix.AUDIT_ARCH_X86_64, 0x40000029, 0x400001a9, 0x40000066},
		"386":   {unix.AUDIT_ARCH_I386, 359, 425, 41},
		"arm64": {unix.AUDIT_ARCH_AARCH64, 198, 425, 281},
		"arm":   {unix.AUDIT_ARCH_ARM, 281, 425, 198},
	} {
		for i, p := range policies {
			for arguments, want := range sockets {
				if got := runFilter(t, p, abi.arch, abi.socket, arguments[:]...); got != want[i] {
					t.Errorf("%s, policy %d, socket%v: got %d, want %d", name, p, arguments, got, want[i])
				}
			}
			if got := runFilter(t, p, abi.arch, abi.ioURing); got != unix.ENOSYS {
				t.Errorf("%s, policy %d, io_uring_setup: got %d, want ENOSYS", name, p, got)
			}
			if got := runFilter(t, p, abi.arch, abi.other, unix.AF_VSOCK); got != 0 {
				t.Errorf("%s, policy %d: got %d for a call that makes no socket", name, p, got)
			}
		}
	}
}

func TestFilterDeniesSocketThroughSocketcall(t *testing.T) {
	const socket, connect = 1, 3
	for operation, want := range map[uint32]unix.Errno{socket: unix.ENOSYS, connect: 0} {
		if got := runFilter(t, allowIPv4, unix.AUDIT_ARCH_I386, 102, operation); got != want {
			t.Errorf("socketcall(%d): got %d, want %d", operation, got, want)
		}
	}
}

func TestFilterDeniesUnknownArchitecture(t *testing.T) {
	if got := runFilter(t, allowIPv4, unix.AUDIT_ARCH_S390X, 359, unix.AF_INET6); got != unix.ENOSYS {
		t.Errorf("got %d, want ENOSYS", got)
	}
}
