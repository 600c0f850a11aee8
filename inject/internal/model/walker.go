package model

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"slices"
)

var (
	errSyntax    = errors.New("it is not valid JSON in UTF-8")
	errNotObject = errors.New("it is not a JSON object")
	errTrailing  = errors.New("it has data after its JSON value")
	errDuplicate = errors.New("an object has the same key twice")
	errLookalike = errors.New("a key differs from a known one only in letter case, or has a character that cannot be printed")
	errWrongType = errors.New("a known key has a value of the wrong JSON type")
	errMisplaced = errors.New("a URL, tool or file is in a part whose type does not say what the provider does with it")
)

var seed = maphash.MakeSeed()

// A walker checks a request's grammar, and follows a format through it.
type walker struct {
	lexer
	findings
	format *format

	src  io.Reader
	buf  []byte
	read int
	err  error // from src

	values  int
	depth   int
	objects []*object // by depth, for reuse
	keys    []uint64  // hashes of the keys in the open objects
	sighted bool      // a value that may be data has a key that is looked for anywhere
}

// read reads a request that is no longer encoded.
func (f *format) read(src io.Reader) (Request, error) {
	w := &walker{lexer: lexer{keep: maxText, weighs: true}, format: f, src: src, buf: make([]byte, 32<<10)}
	err := w.request()
	switch {
	case w.err != nil && w.err != io.EOF: //nolint:errorlint // only io.EOF itself is a clean end
		return Request{}, w.err
	case err != nil:
		return Request{}, err
	}
	w.estimate()
	return w.found, nil
}

// token returns starved only when src has ended or failed.
func (w *walker) token() token {
	for {
		if t := w.next(); t != starved || w.err != nil {
			if t == quoted || t == word {
				w.denseTokens += w.surplus()
			}
			return t
		}
		var n int
		n, w.err = w.src.Read(w.buf)
		w.read += n
		w.feed(w.buf[:n])
	}
}

func (w *walker) request() error {
	if w.token() != '{' {
		return errNotObject
	}
	if err := w.value('{', w.format.request, nil); err != nil {
		return err
	}
	if w.token() != starved || w.open != starved {
		return errTrailing
	}
	w.found.Type = w.objects[0].typ
	return nil
}

// value reads the value that starts with t. The nearest object around it is in.
func (w *walker) value(t token, at *place, in *object) error {
	if w.values++; w.values > maxValues {
		return tooLarge(maxValues, "JSON values")
	}
	if t == word && w.is("null") {
		return nil
	}
	if at.marks != 0 && (t != quoted || w.size > 0) {
		in.marks |= at.marks
	}
	if at.needs != "" {
		if err := w.need(at.needs); err != nil {
			return err
		}
	}
	switch t {
	case '{', '[':
		return w.nested(t, at, in)
	case quoted:
		if w.invalid {
			return errSyntax
		}
		return w.act(at.text, at, in)
	case word:
		return w.word(at, in)
	default:
		return errSyntax
	}
}

func (w *walker) act(do action, at *place, in *object) error {
	switch {
	case at.data:
		return nil
	case do == nil:
		return errWrongType
	}
	return do(w, in)
}

func (w *walker) word(at *place, in *object) error {
	var allowed bool
	switch {
	case w.is("true"):
		return w.act(at.truth, at, in)
	case w.is("false"):
		allowed = at.truth != nil
	case !w.cut() && isNumber(w.text):
		allowed = at.number
	case w.cut():
		return tooLarge(maxText>>10, "KiB in a number")
	default:
		return errSyntax
	}
	if !allowed && !at.data {
		return errWrongType
	}
	return nil
}

func (w *walker) nested(t token, at *place, in *object) (err error) {
	if w.depth++; w.depth > maxDepth {
		return tooLarge(maxDepth, "levels of nesting")
	}
	switch {
	case t == '{' && (at.data || at.fields != nil):
		err = w.object(at, in)
	case t == '[' && at.data:
		err = w.array(at, in)
	case t == '[' && at.items != nil:
		err = w.array(at.items, in)
	default:
		err = errWrongType
	}
	w.depth--
	return err
}

func (w *walker) array(items *place, in *object) error {
	t := w.token()
	if t == ']' {
		return nil
	}
	for {
		if err := w.value(t, items, in); err != nil {
			return err
		}
		switch w.token() {
		case ',':
			t = w.token()
		case ']':
			return nil
		default:
			return errSyntax
		}
	}
}

func (w *walker) object(at *place, in *object) error {
	for len(w.objects) < w.depth {
		w.objects = append(w.objects, &object{})
	}
	o, outer := w.objects[w.depth-1], len(w.keys)
	*o = object{claims: o.claims[:0], offeredBefore: len(w.found.Offered)}

	if err := w.members(at, o); err != nil {
		return err
	}
	if hasDuplicate(w.keys[outer:]) {
		return errDuplicate
	}
	w.keys = w.keys[:outer]

	for _, types := range o.claims {
		if !slices.Contains(types, o.typ) {
			return errMisplaced
		}
	}
	if at.judge == nil {
		return nil
	}
	return at.judge(w, o, in)
}

// hasDuplicate compares hashes under a secret seed. A collision would only
// refuse a request, with odds below one in 10^8 at the largest size.
func hasDuplicate(keys []uint64) bool {
	slices.Sort(keys)
	return len(slices.Compact(keys)) < len(keys)
}

func (w *walker) members(at *place, o *object) error {
	t := w.token()
	if t == '}' {
		return nil
	}
	for {
		if err := w.member(t, at, o); err != nil {
			return err
		}
		switch w.token() {
		case ',':
			t = w.token()
		case '}':
			return nil
		default:
			return errSyntax
		}
	}
}

func (w *walker) member(t token, at *place, o *object) error {
	switch {
	case t != quoted || w.invalid:
		return errSyntax
	case w.cut():
		return tooLarge(maxText>>10, "KiB in a key")
	case len(w.keys) == maxKeys:
		return tooLarge(maxKeys, "keys in an object and those around it")
	}
	w.keys = append(w.keys, maphash.Bytes(seed, w.text))

	next, err := w.follow(at)
	if err != nil {
		return err
	}
	if w.token() != ':' {
		return errSyntax
	}
	if at.data || next.dataIn == nil {
		return w.value(w.token(), next, o)
	}

	// Whether this is data depends on a type that may yet come. If it has nothing
	// that we look for, that does not matter.
	w.sighted = false
	err = w.value(w.token(), next, o)
	if w.sighted {
		o.claims = append(o.claims, next.dataIn)
	}
	return err
}

// follow returns the place that the key just read leads to.
func (w *walker) follow(at *place) (*place, error) {
	anywhere := w.format.anywhere
	switch {
	case at.data:
		if at.dataIn != nil && !w.sighted {
			w.sighted = anywhere[string(w.text)] != nil || w.resembles(anywhere)
		}
		return at, nil
	case at.others != nil:
		return at.others, nil
	}
	if next := at.fields[string(w.text)]; next != nil {
		return next, nil
	}
	if next := anywhere[string(w.text)]; next != nil {
		return next, nil
	}
	if w.resembles(at.fields) || w.resembles(anywhere) {
		return nil, errLookalike
	}
	return unknown, nil
}

// resembles reports whether a parser might take the key just read, which is not in
// known, for one that is.
func (w *walker) resembles(known fields) bool {
	if !slices.ContainsFunc(w.text, func(c byte) bool { return c < '_' && (c < '0' || c > '9') || c > 'z' }) {
		return false // like every known key, it is in lower-case ASCII
	}
	for key := range known {
		if len(key) <= len(w.text) && bytes.EqualFold(w.text, []byte(key)) {
			return true
		}
	}
	return w.checkPrintable() != nil
}
