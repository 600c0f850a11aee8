package testnet

import (
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen at once. It
// only keeps a broken test from hanging.
const Patience = 20 * time.Second

// Must returns a function that gives the value, or ends the test with the error:
//
//	file := testnet.Must(os.Open(name))(t)
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError fails the test unless err says each of the phrases.
func WantError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one that says %q", phrases)
		return
	}
	WantText(t, err.Error(), phrases...)
}

// WantText fails the test unless text holds each of the phrases.
func WantText(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("got %q, want it to hold %q", text, phrase)
		}
	}
}

// Eventually waits until done returns true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Receive waits for a value from c.
func Receive[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}
