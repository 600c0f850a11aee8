package repo

import (
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// These types forward to the packages archive and volume.
type (
	// Changes is [archive.Changes].
	Changes = archive.Changes
	// Rest is [archive.Rest].
	Rest = archive.Rest
	// Other is [archive.Other].
	Other = archive.Other
	// LeftOut is [archive.LeftOut].
	LeftOut = archive.LeftOut
	// Layout is [volume.Layout].
	Layout = volume.Layout
)

// These constants forward to the packages archive and volume.
const (
	Unreachable = archive.Unreachable
	MaxRoom     = volume.DefaultMaxBytes
)

// These functions forward to their implementations.
var (
	Read     = archive.Read
	ReadFrom = archive.ReadFrom
	Collect  = collect.Run
	Plant    = Receive
)
