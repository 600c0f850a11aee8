//go:build !unix

package home

import "os"

// An owner does nothing on systems where files inherit their folder's permissions.
type owner struct{}

func ownerOf(os.FileInfo) owner                  { return owner{} }
func (owner) owns(os.FileInfo) bool              { return true }
func (owner) chown(*os.File) error               { return nil }
func (owner) chownFolder(*os.Root, string) error { return nil }
