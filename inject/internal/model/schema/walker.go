package schema

import (
	"bytes"
	"cmp"
	"errors"
	"hash/maphash"
	"io"
	"slices"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/jsonlex"
)

var (
	errSyntax       = errors.New("it is not valid JSON in UTF-8")
	errNotObject    = errors.New("it is not a JSON object")
	errTrailingData = errors.New("it has data after its JSON value")
	errDuplicateKey = errors.New("an object has the same key twice")
	errLookalikeKey = errors.New("a key differs from a known one only in letter case, or has a character that cannot be printed")
	errWrongType    = errors.New("a known key has a value of the wrong JSON type")
	errMisplaced    = errors.New("a URL, tool or file is in a part whose type does not say what the provider does with it")
)

var hashSeed = maphash.MakeSeed()

// A Walker is a recursive-descent parser for one request. It checks the JSON grammar, and calls the
// handlers of the schema's nodes, which fill in the [model.Request].
type Walker struct {
	schema *Schema

	src     io.Reader
	buf     []byte
	readErr error // from src, including io.EOF
	lexer   jsonlex.Lexer

	values    int
	depth     int
	objects   []*Object // indexed by depth and reused
	keyHashes []uint64  // for the keys of all open objects
	// sawGlobalKey is set when a value under an OpaqueIn node has one of the schema's global keys.
	sawGlobalKey bool

	request   model.Request
	fetched   map[model.Fetch]bool // the items of request.Fetches
	urlBytes  int
	estimator estimator
	counter   tokenCounter // for the string or literal being read
	latest    Payload      // the latest string or literal
}

// Text returns the start of the string that a [Handler] is called for.
func (w *Walker) Text() []byte { return w.lexer.Text }

// parse reads a decompressed request.
func (s *Schema) parse(src io.Reader) (model.Request, error) {
	w := &Walker{schema: s, src: src, buf: make([]byte, 32<<10), fetched: map[model.Fetch]bool{}}
	w.lexer = jsonlex.Lexer{MaxText: model.MaxText, OnText: w.counter.add}
	err := w.readRequest()
	switch {
	case w.readErr != nil && w.readErr != io.EOF: //nolint:errorlint // Only io.EOF itself is a clean end.
		return model.Request{}, w.readErr
	case err != nil:
		return model.Request{}, err
	}
	w.estimator.finish(&w.request, w.lexer.EscapeOverhead)
	return w.request, nil
}

// nextToken returns jsonlex.None only when src has ended or failed.
func (w *Walker) nextToken() jsonlex.Token {
	for {
		t := w.lexer.Next()
		if t == jsonlex.String || t == jsonlex.Literal {
			w.latest = w.estimator.addText(w.lexer.Size, w.counter.tokens())
			w.counter = tokenCounter{}
		}
		if t != jsonlex.None || w.readErr != nil {
			return t
		}
		var n int
		n, w.readErr = w.src.Read(w.buf)
		w.estimator.size += n
		w.lexer.Feed(w.buf[:n])
	}
}

func (w *Walker) readRequest() error {
	if w.nextToken() != '{' {
		return errNotObject
	}
	if err := w.readValue('{', w.schema.root, nil); err != nil {
		return err
	}
	if w.nextToken() != jsonlex.None || w.lexer.Unfinished() != jsonlex.None {
		return errTrailingData
	}
	w.request.Type = w.objects[0].Type
	return nil
}

// readValue reads the value that starts with the token t. The nearest enclosing object is parent.
func (w *Walker) readValue(t jsonlex.Token, node *Node, parent *Object) error {
	w.values++
	if w.values > model.MaxValues {
		return model.TooLarge(model.MaxValues, "JSON values")
	}
	if t == jsonlex.Literal && w.lexer.TextIs("null") {
		return nil
	}
	if node.Sets != 0 && (t != jsonlex.String || w.lexer.Size > 0) {
		parent.Flags |= node.Sets
	}
	if node.Requires != "" {
		if err := w.RequireTool(node.Requires); err != nil {
			return err
		}
	}
	switch t {
	case '{', '[':
		return w.readContainer(t, node, parent)
	case jsonlex.String:
		if w.lexer.Invalid {
			return errSyntax
		}
		return w.callHandler(node.String, node, parent)
	case jsonlex.Literal:
		return w.readLiteral(node, parent)
	default:
		return errSyntax
	}
}

func (w *Walker) callHandler(handler Handler, node *Node, parent *Object) error {
	switch {
	case node.opaque:
		return nil
	case handler == nil:
		return errWrongType
	}
	return handler(w, parent)
}

func (w *Walker) readLiteral(node *Node, parent *Object) error {
	var accepted bool
	switch {
	case w.lexer.TextIs("true"):
		return w.callHandler(node.True, node, parent)
	case w.lexer.TextIs("false"):
		accepted = node.True != nil
	case w.lexer.Truncated():
		return model.TooLarge(model.MaxText>>10, "KiB in a number")
	case jsonlex.IsNumber(w.lexer.Text):
		accepted = node.Number
	default:
		return errSyntax
	}
	if !accepted && !node.opaque {
		return errWrongType
	}
	return nil
}

func (w *Walker) readContainer(t jsonlex.Token, node *Node, parent *Object) (err error) {
	w.depth++
	if w.depth > model.MaxDepth {
		return model.TooLarge(model.MaxDepth, "levels of nesting")
	}
	switch {
	case t == '{' && (node.opaque || node.Fields != nil):
		err = w.readObject(node, parent)
	case t == '[' && node.opaque:
		err = w.readArray(node, parent)
	case t == '[' && node.Items != nil:
		err = w.readArray(node.Items, parent)
	default:
		err = errWrongType
	}
	w.depth--
	return err
}

// readList reads elements that are separated by commas, up to the token end. It calls readElement
// with the first token of each.
func (w *Walker) readList(end jsonlex.Token, readElement func(first jsonlex.Token) error) error {
	t := w.nextToken()
	if t == end {
		return nil
	}
	for {
		if err := readElement(t); err != nil {
			return err
		}
		switch w.nextToken() {
		case ',':
			t = w.nextToken()
		case end:
			return nil
		default:
			return errSyntax
		}
	}
}

func (w *Walker) readArray(items *Node, parent *Object) error {
	return w.readList(']', func(t jsonlex.Token) error { return w.readValue(t, items, parent) })
}

func (w *Walker) readObject(node *Node, parent *Object) error {
	for len(w.objects) < w.depth {
		w.objects = append(w.objects, &Object{})
	}
	o := w.objects[w.depth-1]
	*o = Object{allowedTypes: o.allowedTypes[:0], firstOffered: len(w.request.Offered)}
	firstKey := len(w.keyHashes)

	err := w.readList('}', func(t jsonlex.Token) error { return w.readMember(t, node, o) })
	if err != nil {
		return err
	}
	if hasDuplicate(w.keyHashes[firstKey:]) {
		return errDuplicateKey
	}
	w.keyHashes = w.keyHashes[:firstKey]

	for _, types := range o.allowedTypes {
		if !slices.Contains(types, o.Type) {
			return errMisplaced
		}
	}
	if node.End == nil {
		return nil
	}
	return node.End(w, o, parent)
}

// hasDuplicate compares hashes that were made with a secret seed. A collision would only refuse a
// valid request, and its odds are below one in 10^8 even for the largest request.
func hasDuplicate(hashes []uint64) bool {
	slices.Sort(hashes)
	return len(slices.Compact(hashes)) < len(hashes)
}

// readMember reads one member of o, whose key is the token t.
func (w *Walker) readMember(t jsonlex.Token, node *Node, o *Object) error {
	switch {
	case t != jsonlex.String || w.lexer.Invalid:
		return errSyntax
	case w.lexer.Truncated():
		return model.TooLarge(model.MaxText>>10, "KiB in a key")
	case len(w.keyHashes) == model.MaxKeys:
		return model.TooLarge(model.MaxKeys, "keys in an object and those around it")
	}
	lookUp := (*Walker).nodeForKey
	if w.schema.foldsKeys && !node.opaque {
		lookUp = (*Walker).nodeForFoldedKey
	}
	child, err := lookUp(w, node)
	if err != nil {
		return err
	}
	w.keyHashes = append(w.keyHashes, maphash.Bytes(hashSeed, w.lexer.Text))
	if w.nextToken() != ':' {
		return errSyntax
	}
	if node.opaque || child.opaqueIn == nil {
		return w.readValue(w.nextToken(), child, o)
	}

	// Whether this value is opaque depends on the type of o, which may come later. The type matters
	// only if the value has a global key.
	w.sawGlobalKey = false
	err = w.readValue(w.nextToken(), child, o)
	if w.sawGlobalKey {
		o.allowedTypes = append(o.allowedTypes, child.opaqueIn)
	}
	return err
}

// nodeForKey returns the child of node for the key that was just read.
func (w *Walker) nodeForKey(node *Node) (*Node, error) {
	key, global := w.lexer.Text, w.schema.global
	switch {
	case node.opaque:
		if node.opaqueIn != nil && !w.sawGlobalKey {
			w.sawGlobalKey = global[string(key)] != nil || w.keyResembles(global)
		}
		return node, nil
	case node.AllFields != nil:
		return node.AllFields, nil
	}
	if child := node.Fields[string(key)]; child != nil {
		return child, nil
	}
	if child := global[string(key)]; child != nil {
		return child, nil
	}
	if w.keyResembles(node.Fields) || w.keyResembles(global) {
		return nil, errLookalikeKey
	}
	return cmp.Or(node.Rest, Any), nil
}

// keyResembles reports whether a lenient parser might take the key that was just read, which is not
// in known, for one that is.
func (w *Walker) keyResembles(known Fields) bool {
	key := w.lexer.Text
	// Known keys are in lower-case ASCII, so another such key cannot be mistaken for one.
	if !slices.ContainsFunc(key, func(c byte) bool { return c < '_' && (c < '0' || c > '9') || c > 'z' }) {
		return false
	}
	for knownKey := range known {
		if len(knownKey) <= len(key) && bytes.EqualFold(key, []byte(knownKey)) {
			return true
		}
	}
	return w.checkPrintable() != nil
}
