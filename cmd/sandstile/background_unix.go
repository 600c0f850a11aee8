//go:build unix

package main

import "syscall"

// ownSession lets a process outlive this terminal.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
