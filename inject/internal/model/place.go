package model

// A format is the table of what is looked for where in a provider's requests.
type format struct {
	request *place
	// anywhere has the keys that are looked for in every object that is not data,
	// unless its place says otherwise. So a part that we do not know hides nothing.
	anywhere fields
}

var formats = map[Provider]*format{Anthropic: anthropicFormat(), OpenAI: openAIFormat(), OpenAIMedia: openAIMediaFormat()}

// A place says which JSON types a value may have, and what each means there.
// Null is the same as no value. Any type that is left unset is malformed.
type place struct {
	text   action // a string
	truth  action // true; false means nothing
	number bool
	items  *place // an array
	fields fields // an object

	others *place // where the keys that are not in fields lead, if not to format.anywhere
	judge  verdict
	needs  string // the tool that any value here needs
	marks  mark   // what any value here, but an empty string, says of the object around it

	// data marks a free-form value, in which nothing is looked for. With dataIn,
	// that holds only if the object around it has one of these types.
	data   bool
	dataIn []string
}

type fields map[string]*place

// An action takes the value that was just read, a member of the object in.
type action func(w *walker, in *object) error

// A verdict takes the object o once it has ended, since its type may come last.
type verdict func(w *walker, o, in *object) error

// An object is what is remembered of a JSON object until it ends.
type object struct {
	typ     string
	marks   mark
	payload payload
	claims  [][]string // it is malformed unless its type is in each

	name          string // of a tool
	offeredBefore int    // how many tools had ended when it began
}

// A mark is a fact about an object.
type mark uint16

const (
	hasType mark = 1 << iota
	hasID
	hasRole
	hasContent
	hasCiphertext
	hasServer
	runsLocally
	searchesLocally
	hasFunction
)

func (o *object) has(m mark) bool { return o.marks&m == m }

func ignore(*walker, *object) error { return nil }

func needs(tool string) action {
	return func(w *walker, _ *object) error { return w.need(tool) }
}

// textIn returns an action for a string that is only text in objects of these types.
func textIn(types ...string) action {
	return func(_ *walker, in *object) error {
		in.claims = append(in.claims, types)
		return nil
	}
}

func dataIn(types ...string) *place { return &place{data: true, dataIn: types} }
func listOf(item *place) *place     { return &place{items: item} }
func objectOf(f fields) *place      { return &place{fields: f} }

// The places that both providers have.
var (
	data    = &place{data: true}
	unknown = func() *place {
		p := &place{text: ignore, truth: ignore, number: true, fields: fields{}}
		p.items = p
		return p
	}()

	typeName   = &place{text: (*walker).noteType}
	toolsName  = &place{text: (*walker).noteName}
	previousID = &place{text: (*walker).notePrevious}
	storedID   = &place{text: needs(stored)}
	media      = &place{text: (*walker).noteMedia}
	ciphertext = &place{text: (*walker).noteCiphertext, truth: ignore, number: true, items: unknown, fields: fields{}}
	fetchURL   = &place{text: (*walker).noteGet}
	serverURL  = &place{text: (*walker).noteServer}

	// outputFormat is an object whose "format" may hold a schema.
	outputFormat = objectOf(fields{"format": objectOf(fields{"schema": data})})
)

// anywhere returns a format's anywhere, given what a tool's definition looks like.
// Each provider's keys count for the other too.
func anywhere(tool *place) fields {
	mediaURL := &place{text: fetchURL.text, fields: fields{}} // Chat Completions has {"url": …}
	connectorID := &place{text: needs(connector)}
	return fields{
		"url":       fetchURL,
		"file_url":  fetchURL,
		"image_url": mediaURL,
		"audio_url": mediaURL,

		"tools":        listOf(tool),
		"mcp_servers":  listOf(&place{fields: fields{"type": typeName, "url": serverURL}, judge: judgeServer}),
		"server_url":   serverURL,
		"connector_id": connectorID,
		"tunnel_id":    connectorID,

		"file_id":          storedID,
		"file_ids":         listOf(storedID),
		"vector_store_ids": listOf(storedID),
		"container_id":     storedID,
		"skill_id":         storedID,
	}
}

// judgeServer takes an MCP server that is not given by its URL for a connector.
func judgeServer(w *walker, o, _ *object) error {
	if o.has(hasServer) && (o.typ == "url" || !o.has(hasType)) {
		return nil
	}
	return w.need(connector)
}
