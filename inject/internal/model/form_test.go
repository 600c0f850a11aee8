package model

import (
	"bytes"
	"mime/multipart"
	"strings"
	"testing"
	"testing/iotest"
)

const formEnd = "--edge--\r\n"

func formField(disposition, content string) string {
	return "--edge\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + content + "\r\n"
}

var upload = formField(`name="model"`, "painter") + formField(`name="image[]"; filename="a b.png"`, "\x89PNG https://a.example/")

func TestAFormMayHoldOnlyFilesAndPlainSettings(t *testing.T) {
	got, err := ReadForm(t.Context(), iotest.OneByteReader(strings.NewReader(upload+formEnd)), "edge")
	if err != nil || got.Model != "painter" || got.Tokens < mediaTokens || reach(got) != "" {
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
		upload + formEnd + hidden + formEnd,
		upload,
	} {
		if _, err := ReadForm(t.Context(), strings.NewReader(body), "edge"); !isMalformed(err) {
			t.Errorf("%q gave %v", body, err)
		}
	}
}

func TestTheImagesAndModerationsAPIsReach(t *testing.T) {
	for body, want := range map[string]string{
		`{"prompt":"see https://a.example/x","n":2}`:                            "",
		`{"input":["a","https://a.example/x"]}`:                                 "",
		`{"images":[{"image_url":` + link + `}],"mask":{"file_id":"f"}}`:        get + ", stored",
		`{"image":[` + link + `]}`:                                              get,
		`{"input":[{"type":"image_url","image_url":{"url":` + link + `}}]}`:     get,
		`{"images":[{"image_url":"data:image/png;base64,AAAA"}],"stream":true}`: "",
	} {
		if got := reach(mustRead(t, OpenAIMedia, body)); got != want {
			t.Errorf("%s reaches %q, want %q", body, got, want)
		}
	}
}

func TestEachImageOfAStreamIsCounted(t *testing.T) {
	const done = `data: {"type":"image_generation.completed","b64_json":"AAAA","usage":{"input_tokens":5,"output_tokens":70}}` + "\n\n"
	reply := NewReply(OpenAIMedia)
	_, _ = reply.Write([]byte(`data: {"type":"image_generation.partial_image"}` + "\n\n" + done + done))
	if got := reply.Estimate(Request{Tokens: 1000}); got != (Usage{Input: 10, Output: 140}) || !reply.Done {
		t.Errorf("counted %+v", got)
	}
}

func FuzzReadForm(f *testing.F) {
	f.Add([]byte(upload + formEnd))
	f.Add([]byte(formField(`name="mask"`, "https://a.example/") + formEnd))
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := ReadForm(t.Context(), bytes.NewReader(body), "edge"); err != nil {
			return
		}
		form, err := multipart.NewReader(bytes.NewReader(body), "edge").ReadForm(MaxSize)
		if err != nil {
			return
		}
		for name := range form.Value {
			if name = strings.TrimSuffix(name, "[]"); strings.Contains(name, "url") || name == "image" || name == "mask" {
				t.Errorf("the field %q passed", name)
			}
		}
	})
}
