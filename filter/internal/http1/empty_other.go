//go:build !unix

package http1

import "syscall"

func isEmpty(syscall.RawConn) (empty, known bool) { return false, false }
