package openai

import (
	"bytes"
	"context"
	"errors"
	"io"
	"mime/multipart"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/decode"
	"github.com/sandstile/sandstile/inject/internal/model/schema"
)

var (
	errFormSyntax = errors.New("it is not a plain multipart form")
	errFormField  = errors.New("its form has a field that may name a URL or a stored file; send those as JSON")
)

var (
	// formContentType admits only boundaries that every parser reads in the same way.
	formContentType = regexp.MustCompile(`^multipart/form-data; ?boundary=(?:([\w-]{1,70})|"([\w-]{1,70})")$`)
	// formDisposition admits only headers in which every parser finds the same field name.
	formDisposition = regexp.MustCompile(`^form-data; name="([a-z_]{1,64})(?:\[\])?"(; filename="[^"\\;]+")?$`)
	// referenceField matches the names of text fields that may hold a URL or the ID of a file.
	referenceField = regexp.MustCompile(`^(images?|mask)$|url|file`)

	fileFields = []string{"image", "images", "mask"}
)

// FormBoundary returns the boundary of a multipart form, given all Content-Type values of a
// request. It returns "" unless there is one value, which [ReadForm] can handle.
func FormBoundary(contentTypes []string) string {
	match := formContentType.FindStringSubmatch(strings.Join(contentTypes, "\n"))
	if match == nil {
		return ""
	}
	return match[1] + match[2]
}

// ReadForm reads an uncompressed multipart form, in which the Images API takes uploads. It accepts
// only files and settings, so the provider has nothing to fetch.
func ReadForm(ctx context.Context, body io.Reader, boundary string) (model.Request, error) {
	return decode.Request(ctx, body, "", func(src io.Reader) (model.Request, error) {
		delimiters := &occurrenceCounter{text: []byte("--" + boundary)}
		src = io.TeeReader(src, delimiters)
		request, parts, err := readParts(multipart.NewReader(src, boundary))
		if err != nil {
			return model.Request{}, err
		}
		if _, err := io.Copy(io.Discard, src); err != nil {
			return model.Request{}, err
		}
		// A more lenient parser could find a hidden part at any additional delimiter.
		if delimiters.count != parts+1 {
			return model.Request{}, errFormSyntax
		}
		return request, nil
	})
}

func readParts(form *multipart.Reader) (_ model.Request, parts int, _ error) {
	request := model.Request{MaxTokens: model.ContextWindow}
	for ; parts < model.MaxKeys; parts++ {
		part, err := form.NextRawPart()
		if err == io.EOF { // A truncated form gives an error that only wraps io.EOF.
			return request, parts, nil
		} else if err != nil {
			return model.Request{}, 0, errFormSyntax
		}
		if err := readPart(part, &request); err != nil {
			return model.Request{}, 0, err
		}
	}
	return model.Request{}, 0, model.TooLarge(model.MaxKeys, "fields in its form")
}

// readPart checks one field of a form, and adds it to request.
func readPart(part *multipart.Part, request *model.Request) error {
	match := formDisposition.FindStringSubmatch(strings.Join(part.Header.Values("Content-Disposition"), "\n"))
	if match == nil {
		return errFormSyntax
	}
	name, isFile := match[1], match[2] != ""
	if isFile && !slices.Contains(fileFields, name) || !isFile && referenceField.MatchString(name) {
		return errFormField
	}

	prefix, _ := io.ReadAll(io.LimitReader(part, model.MaxModelLength)) // The next read repeats any error.
	remaining, err := io.Copy(io.Discard, part)
	if err != nil {
		return errFormSyntax
	}
	if isFile {
		request.Tokens += model.MediaTokens
	} else {
		request.Tokens += (int64(len(prefix)) + remaining) / model.BytesPerToken
	}
	switch {
	case name == "model" && request.Model == "" && isPlainText(part, prefix):
		request.Model = model.TruncateName(prefix)
	case name == "model", schema.IsGatewayField(name):
		request.AddOtherModel("")
	}
	return nil
}

// isPlainText reports whether a part is printable text that no server would decode into something else.
func isPlainText(part *multipart.Part, text []byte) bool {
	return len(text) > 0 && utf8.Valid(text) && model.IsPrintable(text) && part.Header["Content-Transfer-Encoding"] == nil
}

// An occurrenceCounter counts how often text occurs in the bytes that are written to it.
type occurrenceCounter struct {
	text  []byte
	tail  []byte // the end of the last write, shorter than text
	count int
}

func (c *occurrenceCounter) Write(p []byte) (int, error) {
	c.tail = append(c.tail, p...)
	c.count += bytes.Count(c.tail, c.text)
	c.tail = slices.Delete(c.tail, 0, max(0, len(c.tail)-len(c.text)+1))
	return len(p), nil
}
