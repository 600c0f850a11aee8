// Package sandbox embeds the Dockerfile of the default sandbox image, so that `sandstile run`
// can build the image on first use.
package sandbox

import _ "embed" // for the go:embed directive

// Dockerfile is the text of the default image's Dockerfile. It needs no build context. For
// other agents or versions, package launch replaces the packages that npm installs.
//
//go:embed Dockerfile
var Dockerfile string
