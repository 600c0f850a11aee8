//go:build race

package testenv

// RaceDetector reports whether the race detector is on. Its overhead makes measurements of
// memory meaningless.
const RaceDetector = true
