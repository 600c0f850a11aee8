package inject

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/inject/internal/anthropic"
	"github.com/sandstile/sandstile/inject/internal/bedrock"
	"github.com/sandstile/sandstile/inject/internal/copilot"
	"github.com/sandstile/sandstile/inject/internal/gemini"
	"github.com/sandstile/sandstile/inject/internal/openai"
	"github.com/sandstile/sandstile/inject/internal/vertex"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// wireFormats holds the formats by the names that profiles and [Definition.API] use. To support another
// provider, add a package beside internal/anthropic, an entry here, and a file in the folder profiles.
var wireFormats = map[string]wire.Format{
	"anthropic": anthropic.Format{},
	"bedrock":   bedrock.Format{},
	"copilot":   copilot.Format{},
	"gemini":    gemini.Format{},
	"openai":    openai.Format{},
	"vertex":    vertex.Format{},
}

// commonFormats are recognised by their routes on every credential, since most gateways offer them.
var commonFormats = []wire.Format{anthropic.Format{}, openai.Format{}, gemini.Format{}}

// A wireFormat is a format that a profile names.
type wireFormat struct{ wire.Format }

// UnmarshalText looks up a format by its name.
func (f *wireFormat) UnmarshalText(name []byte) error {
	f.Format = wireFormats[string(name)]
	if f.Format == nil {
		return fmt.Errorf("unknown format %+.40q: choose one of %s", name, strings.Join(slices.Sorted(maps.Keys(wireFormats)), ", "))
	}
	return nil
}

// allFormats returns every format, in the order of their names.
var allFormats = sync.OnceValue(func() (formats []wire.Format) {
	for _, name := range slices.Sorted(maps.Keys(wireFormats)) {
		formats = append(formats, wireFormats[name])
	}
	return formats
})
