//go:build !linux

package loopback

import (
	"context"
	"errors"
	"net"

	"github.com/sandstile/sandstile/filter"
)

var errNotLinux = errors.New("a relay works only between Linux containers")

// RunRelay always fails, because only Linux has network namespaces.
func RunRelay(context.Context, Config, ForwardFunc) error { return errNotLinux }

// Forward always fails, because a relay needs Linux.
func (HandoverFolder) Forward(context.Context, map[filter.Protocol]net.Listener) error {
	return errNotLinux
}

// Listen always fails, because a relay needs Linux.
func (HandoverFolder) Listen(filter.Protocol) (net.Listener, error) { return nil, errNotLinux }
