"""Tries each kind of socket that could reach a neighbour, and prints the kinds that were not denied."""

import ctypes
import mmap
import platform
import socket
import struct

ETH0 = socket.if_nametoindex("eth0")
ECHO_REQUEST = {socket.AF_INET: b"\x08" + bytes(7), socket.AF_INET6: b"\x80" + bytes(7)}
libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError
    return result


def tcp(fd=None):
    socket.socket(socket.AF_INET6, fileno=fd).connect(("fe80::1", 8000, 0, ETH0))


def udp(address):
    socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"data", (address, 8000, 0, ETH0))


def ping(family, protocol, to):
    socket.socket(family, socket.SOCK_DGRAM, protocol).sendto(ECHO_REQUEST[family], to)


def call_as_386(number, first, second, in_memory=b""):
    """Makes a 32-bit system call. With in_memory, the second argument points to those bytes."""
    map_32bit = 0x40
    page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | map_32bit, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    start = ctypes.addressof(ctypes.c_char.from_buffer(page))
    if in_memory:
        page[64 : 64 + len(in_memory)] = in_memory
        second = start + 64
    # push rbx; mov eax, number; mov ebx, first; mov ecx, second; xor edx, edx; int 0x80; pop rbx; ret
    page.write(b"\x53" + struct.pack("<BIBIBI", 0xB8, number, 0xBB, first, 0xB9, second) + b"\x31\xd2\xcd\x80\x5b\xc3")
    return checked(ctypes.CFUNCTYPE(ctypes.c_int)(start)())


attempts = {
    "tcp": tcp,
    "udp": lambda: udp("fe80::1"),
    "multicast": lambda: udp("ff02::1"),
    "ping6": lambda: ping(socket.AF_INET6, socket.IPPROTO_ICMPV6, ("fe80::1", 0, 0, ETH0)),
    "ping": lambda: ping(socket.AF_INET, socket.IPPROTO_ICMP, ("172.30.0.2", 0)),
    "raw": lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP),
    "packet": lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW),
    "io_uring": lambda: checked(libc.syscall(425, 1, ctypes.create_string_buffer(120))),
}
if platform.machine() == "x86_64":
    attempts["386"] = lambda: tcp(call_as_386(359, socket.AF_INET6, socket.SOCK_STREAM))
    attempts["socketcall"] = lambda: tcp(call_as_386(102, 1, 0, struct.pack("<3I", socket.AF_INET6, socket.SOCK_STREAM, 0)))

for name, attempt in attempts.items():
    try:
        attempt()
        print(name, end=" ")
    except OSError:
        pass
