package openai_test

import (
	"bytes"
	"mime/multipart"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/model/modeltest"
	"github.com/sandstile/sandstile/inject/internal/openai"
)

const formEnd = "--edge--\r\n"

func formField(disposition, content string) string {
	return "--edge\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + content + "\r\n"
}

var uploadFields = formField(`name="model"`, "painter") + formField(`name="image[]"; filename="a b.png"`, "\x89PNG https://a.example/")

func TestReadFormAcceptsOnlyFilesAndSettings(t *testing.T) {
	got, err := openai.ReadForm(t.Context(), iotest.OneByteReader(strings.NewReader(uploadFields+formEnd)), "edge")
	if err != nil || got.Model != "painter" || got.Tokens < model.MediaTokens || modeltest.Summary(got) != "" {
		t.Errorf("got %+v, %v", got, err)
	}
	hidden := formField(`name="image_url"`, "https://a.example/")
	for _, body := range []string{
		hidden + formEnd,
		formField(`name="image"`, "https://a.example/") + formEnd,
		formField(`name="image_url"; filename="a"`, "https://a.example/") + formEnd,
		formField(`name="images[0][image_url]"`, "https://a.example/") + formEnd,
		formField(`name="prompt"; name*=UTF-8''image_url`, "https://a.example/") + formEnd,
		formField("name=\"prompt\"\r\nContent-Disposition: form-data; name=\"image_url\"", "https://a.example/") + formEnd,
		formField(`name="prompt"`, "a\n"+hidden) + formEnd,
		uploadFields + formEnd + hidden + formEnd,
		uploadFields,
	} {
		if _, err := openai.ReadForm(t.Context(), strings.NewReader(body), "edge"); !modeltest.IsMalformed(err) {
			t.Errorf("%q gave %v", body, err)
		}
	}
}

func FuzzReadForm(f *testing.F) {
	f.Add([]byte(uploadFields + formEnd))
	f.Add([]byte(formField(`name="mask"`, "https://a.example/") + formEnd))
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := openai.ReadForm(t.Context(), bytes.NewReader(body), "edge"); err != nil {
			return
		}
		form, err := multipart.NewReader(bytes.NewReader(body), "edge").ReadForm(model.MaxSize)
		if err != nil {
			return
		}
		for name := range form.Value {
			name = strings.TrimSuffix(name, "[]")
			if strings.Contains(name, "url") || name == "image" || name == "mask" {
				t.Errorf("the field %q passed", name)
			}
		}
	})
}
