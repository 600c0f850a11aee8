// Package sandbox lets the program carry the default image's Dockerfile.
package sandbox

import _ "embed" // for the file

// Dockerfile needs no other file to be built.
//
//go:embed Dockerfile
var Dockerfile string
