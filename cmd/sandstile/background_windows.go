package main

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// ownSession lets a process outlive this terminal.
func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}
