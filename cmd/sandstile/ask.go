package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// confirm asks a question whose default is no.
func confirm(question string) (bool, error) {
	answer, err := ask(question + " [y/N]")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// ask reads one line, a byte at a time, since what follows is for the agent.
func ask(question string) (string, error) {
	return prompt(question, func(in io.Reader) (string, error) {
		var line []byte
		for b := make([]byte, 1); ; line = append(line, b[0]) {
			switch _, err := io.ReadFull(in, b); {
			case errors.Is(err, io.EOF): // half a line is no answer
				say("")
				return "", nil
			case err != nil:
				return "", err
			case b[0] == '\n':
				return strings.TrimSpace(string(line)), nil
			}
		}
	})
}

var errInterrupted = errors.New("interrupted")

// prompt gives up at a signal, which main would otherwise swallow. The read then
// ends with the process, since nothing can interrupt it.
func prompt(question string, read func(io.Reader) (string, error)) (string, error) {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	type result struct {
		answer string
		err    error
	}
	in, answered := os.Stdin, make(chan result, 1)
	fmt.Fprint(os.Stderr, printable(question), " ")
	go func() {
		answer, err := read(in)
		answered <- result{answer, err}
	}()
	select {
	case r := <-answered:
		return r.answer, r.err
	case <-signalled.Done():
		say("")
		return "", errInterrupted
	}
}

// askSecret turns the echo off before it asks.
func askSecret(question string) (string, error) {
	stdin := int(os.Stdin.Fd())
	before, err := term.MakeRaw(stdin)
	if err != nil {
		return "", err
	}
	secret, err := prompt(question, readSecret)
	err = errors.Join(err, term.Restore(stdin, before))
	say("")
	if err == nil && (secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' })) {
		err = errors.New("that is no key or token, which is one word of printable ASCII: nothing was saved")
	}
	return secret, err
}

// readSecret joins the lines of one paste, as a token that was copied from a
// narrow window has them. Left unread, its second line would go to the sandbox.
func readSecret(in io.Reader) (string, error) {
	const ctrlC, ctrlD, ctrlU, backspace = 0x03, 0x04, 0x15, 0x7f
	var typed []byte
	for buf := make([]byte, 4096); ; {
		n, err := in.Read(buf)
		if err != nil {
			return "", err
		}
		for _, key := range buf[:n] {
			switch key {
			case ctrlC, ctrlD:
				return "", errInterrupted
			case ctrlU:
				typed = nil
			case backspace, '\b':
				typed = typed[:max(len(typed)-1, 0)]
			default:
				typed = append(typed, key)
			}
		}
		if n > 0 && (buf[n-1] == '\r' || buf[n-1] == '\n') {
			var secret strings.Builder
			for line := range strings.FieldsFuncSeq(string(typed), func(r rune) bool { return r == '\r' || r == '\n' }) {
				secret.WriteString(strings.TrimSpace(line))
			}
			return secret.String(), nil
		}
	}
}
