// Package assert holds the assertions that the tests share. Start with [NoError] and [Must].
//
// A failed check of a text lets the test continue. An unexpected error or a timeout ends the
// test, so those assertions must be called from the test's own goroutine.
package assert

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

// Timeout is how long a test waits for something that should happen at once. Its only
// purpose is to keep a broken test from hanging.
const Timeout = 20 * time.Second

// NoError ends the test if err is not nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must takes the results of a call, and returns a function that ends the test if the call
// failed and otherwise returns its value. The test is passed separately because Go allows no
// other argument beside a call with two results:
//
//	file := assert.Must(os.Open(name))(t)
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		NoError(t, err)
		return value
	}
}

// Equal fails the test unless got is deeply equal to want.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

// ErrorContains fails the test unless err is an error whose text contains every phrase.
func ErrorContains(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one that contains %q", phrases)
		return
	}
	Contains(t, err.Error(), phrases...)
}

// Contains fails the test unless text contains every phrase.
func Contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("got %q, want it to contain %q", text, phrase)
		}
	}
}

// Eventually polls done until it returns true. After [Timeout] it ends the test with a
// message that names what was awaited.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for !done() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// Receive returns the next value from c. After [Timeout] it ends the test with a message
// that names what was awaited.
func Receive[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Timeout):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}
