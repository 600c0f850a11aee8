package server

// These tests keep the web page in step with the OpenAPI document.

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A schema is the part of an OpenAPI schema that the tests need.
type schema struct {
	Properties map[string]schema
	Required   []string
	Enum       []string
}

func fetchSchemas(t *testing.T) map[string]schema {
	var document struct {
		Components struct{ Schemas map[string]schema }
	}
	response := newTestAPI(t).call(http.MethodGet, "/openapi.json", "", "")
	assert.NoError(t, json.NewDecoder(response.Body).Decode(&document))
	return document.Components.Schemas
}

// The web page takes the columns of its CSV export from the lists of required fields.
func TestRecordSchemaListsCSVColumnsInOrder(t *testing.T) {
	encoded := assert.Must(json.Marshal(api.Record{Usage: &inject.Usage{}}))(t)
	var want []string
	for _, key := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(string(encoded), -1) {
		if key[1] != "usage" {
			want = append(want, key[1])
		}
	}
	schemas := fetchSchemas(t)
	fields := schemas["Record"].Required
	afterModel := slices.Index(fields, "model") + 1
	if got := slices.Concat(fields[:afterModel], schemas["Usage"].Required, fields[afterModel:]); !slices.Equal(got, want) {
		t.Errorf("the required fields are %q, want the order of the JSON, %q", got, want)
	}
	for name := range schemas["Record"].Properties {
		if name != "usage" && !slices.Contains(want, name) {
			t.Errorf("the field %s of api.Record is optional, so the web page would not export it", name)
		}
	}
}

// api.d.ts is written by hand, and declares only the fields that the web page uses.
func TestPageTypesMatchSchemas(t *testing.T) {
	var (
		aliasPattern     = regexp.MustCompile(`(?m)^type (\w+) =([^;]*);`)
		interfacePattern = regexp.MustCompile(`(?ms)^/\*\* Schema: (\w+) \*/\ninterface [^\n]*\{\n(.*?)^\}`)
		fieldPattern     = regexp.MustCompile(`(?m)^  (\w+)\??: (.*);$`)
		literalPattern   = regexp.MustCompile(`'(\w+)'`)
	)
	source := strings.ReplaceAll(string(assert.Must(os.ReadFile("../web/api.d.ts"))(t)), "\r", "")
	aliases := map[string]string{}
	for _, alias := range aliasPattern.FindAllStringSubmatch(source, -1) {
		aliases[alias[1]] = alias[2]
	}
	interfaces := interfacePattern.FindAllStringSubmatch(source, -1)
	if len(interfaces) != strings.Count(source, "\ninterface ") {
		t.Error("each interface in api.d.ts must follow a line like /** Schema: Session */")
	}

	schemas := fetchSchemas(t)
	for _, declaration := range interfaces {
		schemaName, fields := declaration[1], declaration[2]
		for _, field := range fieldPattern.FindAllStringSubmatch(fields, -1) {
			name, fieldType := field[1], field[2]
			property, ok := schemas[schemaName].Properties[name]
			if !ok {
				t.Errorf("api.d.ts declares %s.%s, which is not in the OpenAPI document", schemaName, name)
			}
			var values []string
			for _, literal := range literalPattern.FindAllStringSubmatch(fieldType+aliases[fieldType], -1) {
				values = append(values, literal[1])
			}
			slices.Sort(values)
			slices.Sort(property.Enum)
			if len(values) > 0 && len(property.Enum) > 0 && !slices.Equal(values, property.Enum) {
				t.Errorf("api.d.ts gives %s.%s the values %q, want %q", schemaName, name, values, property.Enum)
			}
		}
	}
}
