package terminal

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxBuffered is more than the kernel holds for a pty.
const maxBuffered = 256 << 10

// A pty's master never blocks a thread, so a deadline or a hang-up ends a read or write.
type pty struct{ master, slave *os.File }

func openPTY(first size) (p pty, err error) {
	if p.master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return pty{}, err
	}
	var number uint32
	err = p.control(func(fd int) (err error) {
		number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		return cmp.Or(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), eraseCharacters(fd))
	})
	if err = cmp.Or(err, p.resize(first)); err == nil {
		p.slave, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		return pty{}, errors.Join(err, p.master.Close())
	}
	return p, nil
}

// eraseCharacters has Backspace take all the bytes of a character.
func eraseCharacters(fd int) error {
	settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return err
	}
	settings.Iflag |= unix.IUTF8
	return unix.IoctlSetTermios(fd, unix.TCSETS, settings)
}

func (p pty) control(use func(fd int) error) error {
	raw, err := p.master.SyscallConn()
	if err != nil {
		return err
	}
	var used error
	err = raw.Control(func(fd uintptr) { used = use(int(fd)) })
	return cmp.Or(err, used)
}

func (p pty) resize(s size) error {
	return p.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: s.columns, Row: s.rows})
	})
}

func (p pty) hangUp() { _ = p.master.Close() }

func (p pty) typeIn(keys <-chan []byte, done <-chan struct{}) {
	for {
		select {
		case typed := <-keys:
			_, _ = p.master.Write(typed) // it fails only once hung up
		case <-done:
			return
		}
	}
}

// drain copies what has been written so far, and waits for no more.
func (p pty) drain(out io.Writer) {
	rest, length := make([]byte, maxBuffered), 0
	_ = p.control(func(fd int) error {
		for {
			n, err := unix.Read(fd, rest[length:])
			if n <= 0 {
				return err
			}
			length += n
		}
	})
	_, _ = out.Write(rest[:length])
}
