//go:build !unix

package home

import "os"

// An owner has nothing to do where files inherit their folder's rights.
type owner struct{}

func ownerOf(os.FileInfo) owner                 { return owner{} }
func (owner) has(os.FileInfo) bool              { return true }
func (owner) take(*os.File) error               { return nil }
func (owner) takeFolder(*os.Root, string) error { return nil }
