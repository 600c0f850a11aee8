package confine

import (
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A policy says which sockets may be made.
type policy int

const (
	noVsock   policy = iota // any but vsock, the one family that leaves a namespace with only loopback
	plainIP                 // Unix, netlink, IPv6, and TCP and UDP over IPv4
	plainIPv4               // those of plainIP without IPv6
)

// These are offsets in the kernel's struct seccomp_data. An argument's is that of its lower
// half, which is all that the kernel reads of an int.
const (
	callNumber     = 0
	architecture   = 4
	firstArgument  = 16
	secondArgument = 24
	thirdArgument  = 32
)

// A process can use the system calls of each architecture that its processor runs, so all are filtered.
const (
	socketOnAMD64 = 41
	socketOn386   = 359
	socketOnARM64 = 198
	socketOnARM   = 281
	x32Bit        = 0x40000000 // marks a call of the x32 ABI, which has AMD64's numbers otherwise

	socketcallOn386  = 102
	socketcallSocket = 1

	ioURingSetup = 425 // on every architecture

	socketTypeMask = 0xf // leaves out SOCK_NONBLOCK and SOCK_CLOEXEC
)

// A block is a part of the filter.
type block = []bpf.Instruction

// program returns the seccomp filter. Each refusal has the error of a kernel that lacks the
// feature, from which programs know how to fall back.
func (p policy) program() block {
	calls := func(socket uint32) block {
		// io_uring can make a socket with no system call that a filter would see.
		return slices.Concat(when(socket, p.socket()), when(ioURingSetup, fail(unix.ENOSYS)), allow())
	}
	// socketcall keeps the family in memory, which a filter cannot read, so it may make no socket at all.
	socketcall := slices.Concat(load(firstArgument), when(socketcallSocket, fail(unix.ENOSYS)), allow())
	return slices.Concat(
		load(architecture),
		when(unix.AUDIT_ARCH_X86_64, load(callNumber), mask(^uint32(x32Bit)), calls(socketOnAMD64)),
		when(unix.AUDIT_ARCH_I386, load(callNumber), when(socketcallOn386, socketcall), calls(socketOn386)),
		when(unix.AUDIT_ARCH_AARCH64, load(callNumber), calls(socketOnARM64)),
		when(unix.AUDIT_ARCH_ARM, load(callNumber), calls(socketOnARM)),
		fail(unix.ENOSYS),
	)
}

// socket judges the arguments of socket(2): the family, the type and the protocol.
func (p policy) socket() block {
	if p == noVsock {
		return slices.Concat(load(firstArgument), when(unix.AF_VSOCK, fail(unix.EAFNOSUPPORT)), allow())
	}
	protocols := func(allowed ...uint32) block {
		return slices.Concat(load(thirdArgument), allowEach(allowed...), fail(unix.EPROTONOSUPPORT))
	}
	ipv4 := slices.Concat(
		load(secondArgument), mask(socketTypeMask),
		when(unix.SOCK_STREAM, protocols(0, unix.IPPROTO_TCP, unix.IPPROTO_MPTCP)),
		when(unix.SOCK_DGRAM, protocols(0, unix.IPPROTO_UDP)),
		fail(unix.ESOCKTNOSUPPORT),
	)
	ipv6 := fail(unix.EAFNOSUPPORT)
	if p == plainIP {
		ipv6 = allow()
	}
	return slices.Concat(
		load(firstArgument),
		allowEach(unix.AF_UNIX, unix.AF_NETLINK),
		when(unix.AF_INET, ipv4),
		when(unix.AF_INET6, ipv6),
		fail(unix.EAFNOSUPPORT),
	)
}

// when runs the blocks if the loaded value is the given one. The last of them must return.
func when(value uint32, blocks ...block) block {
	body := slices.Concat(blocks...)
	return slices.Concat(block{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: 1}, bpf.Jump{Skip: uint32(len(body))}}, body)
}

func allowEach(values ...uint32) (b block) {
	for _, value := range values {
		b = append(b, when(value, allow())...)
	}
	return b
}

func load(offset uint32) block { return block{bpf.LoadAbsolute{Off: offset, Size: 4}} }

func mask(bits uint32) block { return block{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: bits}} }

func allow() block { return block{bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}} }

func fail(errno unix.Errno) block {
	return block{bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}
