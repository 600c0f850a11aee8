package model

import (
	"bytes"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"unicode"
)

// mediaTokens is the most that one inline image or file adds to an estimate.
const mediaTokens = 1600

var errUnprintable = errors.New("a type, model, id or URL has a character that cannot be printed")

// findings gathers a Request.
type findings struct {
	found       Request
	fetched     map[uint64]int // by hash, an index into found.Fetches
	urlBytes    int
	mediaBytes  int // not to be counted as text
	hasMedia    bool
	denseTokens int // that the text has beyond what its size suggests
}

func (f *findings) need(tool string) error {
	switch {
	case tool == clientRun, slices.Contains(f.found.Tools, tool):
		return nil
	case len(f.found.Tools) == maxTools:
		return tooLarge(maxTools, "kinds of provider-side tool")
	}
	f.found.Tools = append(f.found.Tools, tool)
	return nil
}

func (f *findings) needTool(known toolTypes, tool *object) error {
	if !tool.has(hasType) { // the caller's own function
		return nil
	}
	name, err := known.name(tool.typ)
	if err != nil {
		return err
	}
	return f.need(name)
}

// offer notes a tool once it has ended. The members of a namespace have ended before it.
func (f *findings) offer(tool *object) {
	name := tool.name
	switch {
	case tool.typ == "namespace":
		for i, member := range f.found.Offered[tool.offeredBefore:] {
			qualified := name + "." + member
			f.found.Offered[tool.offeredBefore+i] = qualified[:min(len(qualified), maxName)]
		}
		return
	case tool.has(hasType) && tool.typ != "function" && tool.typ != "custom", tool.has(hasFunction):
		name = "type:" + tool.typ
	}
	switch n := len(f.found.Offered); {
	case n < maxOffered:
		f.found.Offered = append(f.found.Offered, name)
	case n == maxOffered:
		f.found.Offered = append(f.found.Offered, "too many to be listed")
	}
}

func (f *findings) addFetch(fetch Fetch) error {
	hash := maphash.Comparable(seed, fetch)
	if i, ok := f.fetched[hash]; ok && f.found.Fetches[i] == fetch {
		return nil
	}
	size := len(fetch.Target.Host.String()) + len(fetch.Path)
	switch {
	case len(f.found.Fetches) == maxFetches:
		return tooLarge(maxFetches, "URLs to fetch")
	case f.urlBytes+size > maxURLBytes:
		return tooLarge(maxURLBytes>>10, "KiB in the hosts and paths of its URLs")
	case f.fetched == nil:
		f.fetched = map[uint64]int{}
	}
	f.fetched[hash] = len(f.found.Fetches)
	f.urlBytes += size
	f.found.Fetches = append(f.found.Fetches, fetch)
	return nil
}

// A payload is a string that may be media.
type payload struct {
	size    int
	surplus int // its share of denseTokens
}

// discount notes that a payload is one piece of media, and no text.
func (f *findings) discount(p payload) {
	f.hasMedia = true
	f.mediaBytes += max(0, p.size-mediaTokens*bytesPerToken)
	f.denseTokens -= p.surplus
}

// The rest are actions, on the string that was just read.

func (w *walker) noteType(in *object) error {
	in.marks |= hasType
	if w.size > maxType {
		return nil
	}
	in.typ = string(w.text)
	return w.checkPrintable()
}

func (w *walker) noteName(in *object) error {
	in.name = string(w.text[:min(len(w.text), maxName)])
	return nil
}

func (w *walker) noteModel(*object) error {
	w.found.Model = modelName(w.text)
	return w.checkPrintable()
}

// modelName cuts text to maxModel bytes, between characters.
func modelName(text []byte) string {
	return strings.ToValidUTF8(string(text[:min(len(text), maxModel)]), "")
}

func (w *walker) notePrevious(*object) error {
	switch {
	case w.size > maxID:
		return tooLarge(maxID, "bytes in the id of a reply")
	case w.found.Previous == "":
		w.found.Previous = string(w.text)
	case !w.is(w.found.Previous): // the caller can judge only one
		return w.need(stored)
	}
	return w.checkPrintable()
}

func (w *walker) notePayload(in *object) error {
	in.payload = payload{w.size, w.surplus()}
	return nil
}

func (w *walker) noteMedia(*object) error {
	w.discount(payload{w.size, w.surplus()})
	return nil
}

// noteCiphertext takes a string that looks dense, but that the provider decrypts to ordinary text.
func (w *walker) noteCiphertext(*object) error {
	w.denseTokens -= w.surplus()
	return nil
}

func (w *walker) noteGet(in *object) error {
	if isDataURL(w.text) {
		return w.noteMedia(in)
	}
	return w.noteFetch("GET")
}

func (w *walker) noteServer(in *object) error {
	in.marks |= hasServer
	return w.noteFetch("POST")
}

func (w *walker) noteFetch(method string) error {
	switch {
	case w.cut():
		return tooLarge(maxText>>10, "KiB in a URL")
	case w.halves > 0:
		return errUnprintable
	}
	fetch, err := parseFetch(method, w.text)
	if err != nil {
		return err
	}
	return w.addFetch(fetch)
}

// checkPrintable refuses what a parser might drop or stop at. A lone surrogate is
// let through in text, where JavaScript leaves one when it cuts a string, but not
// in anything that we judge.
func (w *walker) checkPrintable() error {
	if w.halves > 0 || !isPrintable(w.text) {
		return errUnprintable
	}
	return nil
}

func isPrintable(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
