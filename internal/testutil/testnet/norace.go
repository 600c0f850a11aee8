//go:build !race

package testnet

// RaceDetector says whether that is on. It swamps any measure of memory.
const RaceDetector = false
