package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ErrInterrupted reports that the user interrupted a command while it was waiting.
var ErrInterrupted = errors.New("interrupted")

// CanAsk reports whether there is a user who would see a question and could answer it.
func (c *Console) CanAsk() bool { return c.InIsTerminal && c.ErrIsTerminal }

// Confirm asks a question whose default answer is no.
func (c *Console) Confirm(ctx context.Context, question string) (bool, error) {
	answer, err := c.Ask(ctx, question+" [y/N]")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// RequireYes is like [Console.Confirm], but turns a no into an error with the text refusal.
func (c *Console) RequireYes(ctx context.Context, question, refusal string) error {
	agreed, err := c.Confirm(ctx, question)
	if err == nil && !agreed {
		return errors.New(refusal)
	}
	return err
}

// Ask asks a question and returns the line that the user types. If the input ends before the
// line does, the answer is empty.
func (c *Console) Ask(ctx context.Context, question string) (string, error) {
	answer, err := c.prompt(ctx, question, readLine)
	if errors.Is(err, io.EOF) {
		fmt.Fprintln(c.Err)
		return "", nil
	}
	return answer, err
}

// AskSecret asks for a key or a token, with the terminal's echo turned off.
func (c *Console) AskSecret(ctx context.Context, question string) (string, error) {
	restore, err := c.MakeRaw()
	if err != nil {
		return "", err
	}
	secret, err := c.prompt(ctx, question, readSecret)
	err = errors.Join(err, restore())
	fmt.Fprintln(c.Err)
	if err != nil {
		return "", err
	}
	if secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("that is no key or token, which is one word of printable ASCII: nothing was saved")
	}
	return secret, nil
}

// prompt prints a question and waits for read. It returns ErrInterrupted when ctx ends. Nothing
// can interrupt a read of stdin, so the reading goroutine then lasts until the process exits.
func (c *Console) prompt(ctx context.Context, question string, read func(io.Reader) (string, error)) (string, error) {
	type result struct {
		answer string
		err    error
	}
	answered := make(chan result, 1)
	fmt.Fprint(c.Err, Escape(question), " ")
	go func() {
		answer, err := read(c.In)
		answered <- result{answer, err}
	}()
	select {
	case r := <-answered:
		return r.answer, r.err
	case <-ctx.Done():
		fmt.Fprintln(c.Err)
		return "", ErrInterrupted
	}
}

// readLine reads one byte at a time, because the input after the line belongs to the agent.
func readLine(in io.Reader) (string, error) {
	var line []byte
	next := make([]byte, 1)
	for {
		if _, err := io.ReadFull(in, next); err != nil {
			return "", err
		}
		if next[0] == '\n' {
			return strings.TrimSpace(string(line)), nil
		}
		line = append(line, next[0])
	}
}

// readSecret reads from a terminal in raw mode, until a read ends with a line break.
//
// A token that was copied from a narrow window arrives as several lines in one paste, and
// readSecret joins them. If it stopped at the first line, the rest would go to the sandbox.
func readSecret(in io.Reader) (string, error) {
	const ctrlC, ctrlD, ctrlU, backspace = 0x03, 0x04, 0x15, 0x7f
	isLineBreak := func(r rune) bool { return r == '\r' || r == '\n' }
	var typed []byte
	buf := make([]byte, 4096)
	for {
		n, err := in.Read(buf)
		if err != nil {
			return "", err
		}
		for _, key := range buf[:n] {
			switch key {
			case ctrlC, ctrlD:
				return "", ErrInterrupted
			case ctrlU:
				typed = nil
			case backspace, '\b':
				typed = typed[:max(len(typed)-1, 0)]
			default:
				typed = append(typed, key)
			}
		}
		if n > 0 && isLineBreak(rune(buf[n-1])) {
			break
		}
	}
	var secret strings.Builder
	for line := range strings.FieldsFuncSeq(string(typed), isLineBreak) {
		secret.WriteString(strings.TrimSpace(line))
	}
	return secret.String(), nil
}
