package testnet

import (
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testenv"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

// These constants are defined in other packages.
const (
	Patience     = assert.Timeout
	RaceDetector = testenv.RaceDetector
)

// These functions are defined in other packages.
var (
	Check            = assert.NoError
	WantError        = assert.ErrorContains
	WantText         = assert.Contains
	WantBaseline     = assert.MatchesBaseline
	Eventually       = assert.Eventually
	RandomText       = testrepo.RandomText
	MadeUpAWSKey     = testrepo.FakeAWSKey
	MadeUpPrivateKey = testrepo.FakePrivateKey
)

// Must calls [assert.Must].
func Must[T any](value T, err error) func(testing.TB) T { return assert.Must(value, err) }

// Receive calls [assert.Receive].
func Receive[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	return assert.Receive(t, what, c)
}
