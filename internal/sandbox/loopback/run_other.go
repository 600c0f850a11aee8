//go:build !linux

package loopback

import (
	"context"
	"errors"
)

// Run fails, since only Linux has network namespaces.
func Run(context.Context, Config, Carrier) error {
	return errors.New("a relay runs in a Linux container")
}
