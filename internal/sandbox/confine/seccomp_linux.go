package confine

import (
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A policy says which sockets may be created.
type policy int

const (
	denyVsock policy = iota // all but vsock, the only family that can leave a loopback-only namespace
	allowIP                 // Unix, netlink, IPv6, and TCP and UDP over IPv4
	allowIPv4               // the same as allowIP, without IPv6
)

// These are offsets in the kernel's struct seccomp_data. An argument's offset is that of its lower 32
// bits, which are all that the kernel reads for an int.
const (
	offsetSyscall = 0
	offsetArch    = 4
	offsetArg0    = 16
	offsetArg1    = 24
	offsetArg2    = 32
)

// These are system call numbers. A process can use the calls of every architecture that its processor
// supports, so the filter covers them all.
const (
	socketOnAMD64 = 41
	socketOn386   = 359
	socketOnARM64 = 198
	socketOnARM   = 281
	x32Bit        = 0x40000000 // flag on x32 calls, which otherwise have AMD64's numbers

	socketcallOn386  = 102
	socketcallSocket = 1

	ioURingSetup = 425 // the same on every architecture

	socketTypeMask = 0xf // without SOCK_NONBLOCK and SOCK_CLOEXEC
)

// A block is a sequence of BPF instructions.
type block = []bpf.Instruction

// program returns the seccomp filter. Each denial uses the errno of a kernel that lacks the feature,
// because programs know how to fall back from that.
func (p policy) program() block {
	calls := func(socket uint32) block {
		// io_uring can create a socket without a system call that the filter would see.
		return slices.Concat(ifEqual(socket, p.socketRules()), ifEqual(ioURingSetup, returnErrno(unix.ENOSYS)), allow())
	}
	// socketcall passes the family in memory, which a filter cannot read, so it may not create any
	// socket.
	socketcall := slices.Concat(load(offsetArg0), ifEqual(socketcallSocket, returnErrno(unix.ENOSYS)), allow())
	return slices.Concat(
		load(offsetArch),
		ifEqual(unix.AUDIT_ARCH_X86_64, load(offsetSyscall), mask(^uint32(x32Bit)), calls(socketOnAMD64)),
		ifEqual(unix.AUDIT_ARCH_I386, load(offsetSyscall), ifEqual(socketcallOn386, socketcall), calls(socketOn386)),
		ifEqual(unix.AUDIT_ARCH_AARCH64, load(offsetSyscall), calls(socketOnARM64)),
		ifEqual(unix.AUDIT_ARCH_ARM, load(offsetSyscall), calls(socketOnARM)),
		returnErrno(unix.ENOSYS),
	)
}

// socketRules checks the arguments of socket(2): the family, the type and the protocol.
func (p policy) socketRules() block {
	if p == denyVsock {
		return slices.Concat(load(offsetArg0), ifEqual(unix.AF_VSOCK, returnErrno(unix.EAFNOSUPPORT)), allow())
	}
	protocols := func(allowed ...uint32) block {
		return slices.Concat(load(offsetArg2), allowEach(allowed...), returnErrno(unix.EPROTONOSUPPORT))
	}
	ipv4 := slices.Concat(
		load(offsetArg1), mask(socketTypeMask),
		ifEqual(unix.SOCK_STREAM, protocols(0, unix.IPPROTO_TCP, unix.IPPROTO_MPTCP)),
		ifEqual(unix.SOCK_DGRAM, protocols(0, unix.IPPROTO_UDP)),
		returnErrno(unix.ESOCKTNOSUPPORT),
	)
	ipv6 := returnErrno(unix.EAFNOSUPPORT)
	if p == allowIP {
		ipv6 = allow()
	}
	return slices.Concat(
		load(offsetArg0),
		allowEach(unix.AF_UNIX, unix.AF_NETLINK),
		ifEqual(unix.AF_INET, ipv4),
		ifEqual(unix.AF_INET6, ipv6),
		returnErrno(unix.EAFNOSUPPORT),
	)
}

// ifEqual runs the blocks if the loaded value equals value. The last block must end in a return.
func ifEqual(value uint32, blocks ...block) block {
	body := slices.Concat(blocks...)
	return slices.Concat(block{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: 1}, bpf.Jump{Skip: uint32(len(body))}}, body)
}

func allowEach(values ...uint32) (b block) {
	for _, value := range values {
		b = append(b, ifEqual(value, allow())...)
	}
	return b
}

func load(offset uint32) block { return block{bpf.LoadAbsolute{Off: offset, Size: 4}} }

func mask(bits uint32) block { return block{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: bits}} }

func allow() block { return block{bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}} }

func returnErrno(errno unix.Errno) block {
	return block{bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}
