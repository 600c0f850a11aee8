//go:build !linux

package loopback

import (
	"context"
	"errors"
	"net"

	"github.com/sandstile/sandstile/filter"
)

var errNotLinux = errors.New("a relay works only between Linux containers")

// Run always fails, because only Linux has network namespaces.
func Run(context.Context, Config, ForwardFunc) error { return errNotLinux }

// Carry always fails, because a relay needs Linux.
func (Handover) Carry(context.Context, map[filter.Protocol]net.Listener) error { return errNotLinux }

// Listen always fails, because a relay needs Linux.
func (Handover) Listen(filter.Protocol) (net.Listener, error) { return nil, errNotLinux }
