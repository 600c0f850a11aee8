package inject_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/aws/smithy-go/eventstream"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testcloud"
)

const (
	bedrockModels = "POST bedrock-runtime.us-east-1.amazonaws.com/model/"
	bedrockStream = bedrockModels + "us.anthropic.claude-m-v1:0/invoke-with-response-stream"
	searchRequest = `{"tools":[{"type":"web_search_20250305"}]}`
)

var claudeBedrock = inject.Definition{Name: "bedrock", Profile: "claude-bedrock", Region: "us-east-1"}

// checkPost is like checkRequest, for a request with the stand-in, a body, and perhaps a query.
func checkPost(t testing.TB, key inject.Key, request string, headers ...string) (*inject.Swap, error) {
	method, rest, _ := strings.Cut(request, " ")
	rest, query, _ := strings.Cut(rest, "?")
	authority, path, _ := strings.Cut(rest, "/")
	return inject.Keyring{key}.Check(t.Context(), inject.Request{
		Target: assert.Must(allowlist.ParseTarget(authority, 443))(t), Method: method, Path: "/" + path, Query: query,
		Header: parseHeaders(key.StandIn, append(headers, bearerHeader)...), HasBody: method == http.MethodPost,
	})
}

func readPost(t testing.TB, key inject.Key, request, body string) (inject.ModelRequest, error) {
	return assert.Must(checkPost(t, key, request))(t).ReadModelRequest(t.Context(), strings.NewReader(body), http.Header{})
}

func TestBedrockOpensOnlyClaudesRoutes(t *testing.T) {
	const arn = bedrockModels + "arn:aws:bedrock:us-east-1:123456789012:"
	key := fileKey(t, claudeBedrock, realKey)
	for request, want := range map[string]error{
		bedrockStream: nil,
		arn + "inference-profile%2Fus.anthropic.claude-m/invoke":              nil,
		arn + "provisioned-model%2Fabc/count-tokens":                          nil,
		"GET bedrock.us-east-1.amazonaws.com/inference-profiles?type=A":       nil,
		"GET bedrock.us-east-1.amazonaws.com/inference-profiles/arn%3Aa%2Fb":  nil,
		"POST bedrock.us-east-1.amazonaws.com/inference-profiles":             inject.ErrRouteNotListed,
		"POST bedrock.us-east-1.amazonaws.com/model-invocation-job":           inject.ErrRouteNotListed,
		arn + "prompt%2FABC/invoke":                                           inject.ErrRouteNotListed,
		bedrockModels + "amazon.nova-pro-v1:0/invoke":                         inject.ErrRouteNotListed,
		bedrockModels + "anthropic.claude-m/converse":                         inject.ErrRouteNotListed,
		bedrockModels + "anthropic.claude-m/invoke-with-bidirectional-stream": inject.ErrRouteNotListed,
		bedrockStream + "?Action=CallWithBearerToken":                         inject.ErrRouteNotListed,
		bedrockStream + "?X-Amz-Signature=0":                                  inject.ErrForeignCredential,
		bedrockStream + "?X-Amz-Credential=other":                             inject.ErrForeignCredential,
		bedrockStream + "|X-Amz-Security-Token: other":                        inject.ErrForeignCredential,
		bedrockStream + "|Authorization: AWS4-HMAC-SHA256 Credential=other":   inject.ErrForeignCredential,
		bedrockStream + "|X-Amz-Target: Other":                                inject.ErrRouteNotListed,
		bedrockStream + "|X_Amz_Content_Sha256: UNSIGNED-PAYLOAD":             inject.ErrRouteNotListed,
		bedrockStream + "|Content-Type: application/x-www-form-urlencoded":    inject.ErrRouteNotListed,
		bedrockStream + "|X-Amzn-Bedrock-GuardrailIdentifier: abc":            nil,
	} {
		parts := strings.Split(request, "|")
		if _, err := checkPost(t, key, parts[0], parts[1:]...); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", request, err, want)
		}
	}
	assert.Equal(t, applySwap(t, key, bedrockStream, bearerHeader).Header.Get("Authorization"), "Bearer "+realKey)
	assert.Contains(t, fmt.Sprint(key.Credential.Variables()), "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
}

func TestCloudsHostsAreAIHostsInEveryRegion(t *testing.T) {
	for host, want := range map[string]bool{
		"bedrock-runtime.ap-south-2.amazonaws.com": true, "bedrock-runtime-fips.us-east-1.api.aws": true, "s3.us-east-1.amazonaws.com": false,
		"aiplatform.googleapis.com": true, "europe-west1-aiplatform.googleapis.com": true, "aiplatform.eu.rep.googleapis.com": true, "storage.googleapis.com": false,
	} {
		if inject.IsAIHost(assert.Must(allowlist.ParseHost(host))(t)) != want {
			t.Errorf("%s: want %t", host, want)
		}
	}
}

func countRequest(request string) string {
	return `{"input": {"invokeModel": {"body": "` + base64.StdEncoding.EncodeToString([]byte(request)) + `"}}}`
}

func TestBedrockRequestsAreRead(t *testing.T) {
	const count = bedrockModels + "anthropic.claude-m/count-tokens"
	key := fileKey(t, claudeBedrock, realKey)
	got := assert.Must(readPost(t, key, bedrockModels+"anthropic.claude-m-v1%3A0/invoke",
		`{"model":"other","messages":[{"content":[{"image":{"source":{"s3Location":{"uri":"s3://b/k"}}}}]}]}`))(t)
	assert.Equal(t, slices.Concat(got.Models, got.Tools), []string{"anthropic.claude-m-v1:0", "other", "stored"})

	got = assert.Must(readPost(t, key, count, countRequest(searchRequest+strings.Repeat(" ", 100_001))))(t)
	assert.Equal(t, fmt.Sprint(got.Model, got.Tools, got.Spends), "anthropic.claude-m[web_search] false")
	for _, body := range []string{
		"", searchRequest, `{"input":{"converse":{}}}`, countRequest("{}") + "{}", countRequest("{}")[:38], `{"input":{"invokeModel":{"body":"e3\u0030="}}}`,
		strings.Replace(countRequest("{}"), `"}`, `","body":"e30="}`, 1),
	} {
		_, err := readPost(t, key, count, body)
		if assert.ErrorContains(t, err, "only input.invokeModel.body"); errors.Is(err, inject.ErrRequestUnreadable) {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

// maskFrames returns the swap for a request, and the masked body of its streamed reply.
func maskFrames(t testing.TB, key inject.Key, body io.Reader) (*inject.Swap, io.Reader) {
	swap, res := assert.Must(checkPost(t, key, bedrockStream))(t), newResponse(body, "Content-Type: "+testcloud.StreamType)
	assert.NoError(t, swap.MaskReply(res))
	return swap, res.Body
}

func TestBedrockStreamPassesFrameByFrameAndIsCounted(t *testing.T) {
	var origin bytes.Buffer // It has only the latest frame, so holding back any part of that would fail.
	swap, body := maskFrames(t, fileKey(t, claudeBedrock, realKey), iotest.OneByteReader(&origin))
	reply := swap.NewModelReply(inject.ModelRequest{})
	for _, event := range []string{
		"{\"type\":\"message_start\",\n\"message\":{\"model\":\"m\",\"usage\":{\"input_tokens\":11,\"cache_read_input_tokens\":5}}}",
		`{"type":"content_block_delta","delta":{"text":"` + strings.Repeat("a", 70_000) + `"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":7}}`,
	} {
		frame := testcloud.EventFrame(event)
		origin.Write(frame)
		got := make([]byte, len(frame))
		assert.Must(io.ReadFull(body, got))(t)
		assert.Equal(t, bytes.Equal(got, frame), true)
		assert.Must(io.Copy(reply, iotest.OneByteReader(bytes.NewReader(got))))(t)
	}
	assert.Equal(t, reply.Usage(), inject.Usage{Input: 11, Output: 7, CacheRead: 5})

	for text, want := range map[string]inject.Usage{
		string(testcloud.ExceptionFrame("slow down")):                      {},
		`{"type":"message","usage":{"input_tokens":11,"output_tokens":7}}`: {Input: 11, Output: 7},
	} {
		reply := swap.NewModelReply(inject.ModelRequest{Input: inject.Input{Likely: 100}})
		assert.Must(io.Copy(reply, iotest.OneByteReader(strings.NewReader(text))))(t)
		assert.Equal(t, reply.Usage(), want)
	}
}

func TestBedrockStreamStaysValidWhenItIsMasked(t *testing.T) {
	key, masked := fileKey(t, claudeBedrock, realKey), strings.Repeat("*", len(realKey))
	frames := slices.Concat(testcloud.EventFrame(`{"text":"`+realKey+`"}`), testcloud.ExceptionFrame(realKey))
	_, body := maskFrames(t, key, bytes.NewReader(frames))
	for _, want := range []string{`{"text":"` + masked + `"}`, masked} {
		var payload struct {
			Bytes   []byte
			Message string
		}
		assert.NoError(t, json.Unmarshal(assert.Must(eventstream.NewDecoder().Decode(body, nil))(t).Payload, &payload))
		assert.Equal(t, string(payload.Bytes)+payload.Message, want)
	}

	frame := testcloud.ExceptionFrame(realKey)
	for _, broken := range [][]byte{frame[:len(frame)-1], bytes.Replace(frame, []byte("message"), []byte("massage"), 1), []byte(realKey)} {
		_, body := maskFrames(t, key, bytes.NewReader(broken))
		if got, err := io.ReadAll(body); err == nil || len(got) > 0 {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func FuzzBedrock(f *testing.F) {
	f.Add(testcloud.EventFrame(realKey))
	f.Add([]byte(countRequest(searchRequest)))
	key := fileKey(f, claudeBedrock, realKey)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = readPost(t, key, bedrockModels+"anthropic.claude-m/count-tokens", string(data))
		swap, body := maskFrames(t, key, bytes.NewReader(data))
		got, _ := io.ReadAll(io.TeeReader(body, swap.NewModelReply(inject.ModelRequest{})))
		assert.Equal(t, key.Credential.IsIn(t.Context(), got), false)
	})
}

// openChain opens a credential that signs, in an environment that has only these of AWS's variables.
func openChain(t *testing.T, profile string, variables ...string) *inject.Credential {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range append([]string{"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull}, variables...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	d := claudeBedrock
	d.Source.AWSProfile = profile
	return loadKey(t, d).Credential
}

func TestAWSKeysComeFromTheSDKsChain(t *testing.T) {
	const id, session = "ASIAMADEUP0123456789", "Zm9vMadeUpSession0123456789"
	expiry := tomorrow.UTC().Format(time.RFC3339)
	document := fmt.Sprintf(`{"Version":1,"AccessKeyId":%q,"SecretAccessKey":%q,"SessionToken":%q,"Token":%[3]q,"Expiration":%q}`, id, realKey, session, expiry)
	cloud := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := document
		if r.PostFormValue("WebIdentityToken") == "made-up-identity" {
			answer = "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>" + id + "</AccessKeyId><SecretAccessKey>" + realKey +
				"</SecretAccessKey><SessionToken>" + session + "</SessionToken><Expiration>" + expiry + "</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
		}
		_, _ = io.WriteString(w, answer)
	}))
	defer cloud.Close()
	process := func(output string) string {
		return "AWS_CONFIG_FILE=" + writeTempFile(t, "[profile work]\ncredential_process = cat "+writeTempFile(t, output))
	}

	for name, variables := range map[string][]string{
		"variables": {"AWS_ACCESS_KEY_ID=" + id, "AWS_SECRET_ACCESS_KEY=" + realKey, "AWS_SESSION_TOKEN=" + session},
		"process":   {"AWS_PROFILE=work", process(document)},
		"container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + cloud.URL},
		"web identity": {
			"AWS_ENDPOINT_URL_STS=" + cloud.URL, "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/a", "AWS_WEB_IDENTITY_TOKEN_FILE=" + writeTempFile(t, "made-up-identity"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			credential := openChain(t, "", variables...)
			status := credential.Status(t.Context())
			assert.Equal(t, cmp.Or(status.Detail, string(status.Health)), "ok")
			assert.Equal(t, status.Expires.IsZero(), name == "variables")
			for _, secret := range []string{id, realKey, session} {
				assert.Equal(t, credential.IsIn(t.Context(), []byte("a "+secret)), true)
			}
			assert.Equal(t, applySwap(t, newKey(t, credential), bedrockStream, bearerHeader).Header.Get("Authorization"), "")
		})
	}

	for want, open := range map[string]func() *inject.Credential{
		"AWS's credential chain gave no keys: run `aws configure`": func() *inject.Credential { return openChain(t, "") },
		"AWS profile other gave no keys, because AWS's files":      func() *inject.Credential { return openChain(t, "other") },
		"credential_process failed":                                func() *inject.Credential { return openChain(t, "work", process(realKey)) },
	} {
		credential := open()
		status := credential.Status(t.Context())
		assert.Contains(t, status.Detail, want)
		if status.Health != inject.Failed || strings.Contains(status.Detail, realKey) || credential.IsIn(t.Context(), []byte(realKey)) {
			t.Errorf("got %+v", status)
		}
	}
}

func TestValidateExplainsBadCloudCredentials(t *testing.T) {
	for want, d := range map[string]inject.Definition{
		"claude-bedrock needs region":  {Profile: "claude-bedrock"},
		"claude-vertex needs project":  {Profile: "claude-vertex", Region: "global"},
		"exactly one of env, file and": {Profile: "claude-vertex", Region: "global", Project: "shop"},
		"aws_profile is only for":      {Profile: "claude-bedrock", Region: "us-east-1", Source: inject.Source{File: "key", AWSProfile: "work"}},
		"format are for an API key":    {Profile: "claude-bedrock", Region: "us-east-1", BaseURL: "https://llm.example.com", Header: "X-Key"},
		"leave out the final /model":   {Profile: "claude-bedrock", Region: "us-east-1", BaseURL: "https://llm.example.com/model"},
	} {
		d.Name = "test"
		assert.ErrorContains(t, d.Validate(), want)
	}
}
