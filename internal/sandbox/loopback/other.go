//go:build !linux

package loopback

import (
	"context"
	"errors"
	"net"

	"github.com/sandstile/sandstile/filter"
)

var errNotLinux = errors.New("a relay works only between Linux containers")

// Run fails, since only Linux has network namespaces.
func Run(context.Context, Config, Carrier) error { return errNotLinux }

// Carry fails, as [Run] does.
func (Handover) Carry(context.Context, map[filter.Protocol]net.Listener) error { return errNotLinux }

// Listen fails, as [Run] does.
func (Handover) Listen(filter.Protocol) (net.Listener, error) { return nil, errNotLinux }
