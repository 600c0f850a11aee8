// Package testenv lets tests inspect and manipulate the system that they run on.
// [RaceDetector] tells whether the race detector is on, and on Linux HangFile simulates a
// file system that hangs.
package testenv
