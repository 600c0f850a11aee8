package filter_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testcloud"
)

func TestSignatureCoversWhatBedrockGets(t *testing.T) {
	const (
		region       = "eu-west-1"
		runtime      = "bedrock-runtime." + region + ".amazonaws.com"
		controlPlane = "bedrock." + region + ".amazonaws.com"
		arn          = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
	)
	keys := testcloud.AWSKeys{ID: "ASIAMADEUP0123456789", Secret: realKey, SessionToken: "Zm9v/made+up/Session0123456789=="}
	file := filepath.Join(t.TempDir(), "credentials")
	assert.NoError(t, os.WriteFile(file, []byte(keys.File("work")), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	credential := assert.Must(inject.Open(inject.Definition{Name: "aws", Profile: "claude-bedrock", Region: region, Source: inject.Source{AWSProfile: "work"}}))(t)
	defer credential.Close()

	f := newFixture(t)
	for _, host := range []string{runtime, controlPlane, mirror} {
		if host == mirror {
			f.SetAddrs(mirror, "10.213.7.1")
		}
		f.HTTPS(host, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			if req.Header.Get("X-Expect-Other-Body") != "" {
				body = nil
			}
			if err := keys.Verify(req, string(body), region); err != nil {
				w.Header().Set("X-Amzn-ErrorType", "InvalidSignatureException:http://internal.amazon.com/coral/com.amazon.coral.service/")
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
			echoURL(w, req)
		})
	}
	s := f.openSession(0, newKeyring(credential))
	standIn := "Authorization: Bearer " + s.standIn()
	post := func(path, body string, headers ...string) response {
		return s.upload("https://"+runtime+path, strings.NewReader(body), append(headers, standIn, "Content-Type: application/json")...)
	}

	encoded := "/model/" + strings.NewReplacer(":", "%3A", "/", "%2F").Replace(arn) + "/invoke"
	for _, path := range []string{"/model/eu.anthropic.claude-m-v1:0/invoke", "/model/" + strings.ReplaceAll(arn, "/", "%2f") + "/invoke", encoded} {
		post(path, promptOfSize(3<<20), "X-Amzn-Bedrock-Service-Tier: a  b").wantStatus(t, http.StatusOK, "<"+runtime+path+">")
	}
	assert.Equal(t, f.waitForRecords(3)[2].Model, arn)
	list := s.newRequest(http.MethodGet, "https://"+controlPlane+"/inference-profiles?type=SYSTEM_DEFINED&nextToken=a%2Bb+c", nil, standIn, "X-Amz-User-Agent: sdk")
	readResponse(s.newClient().Do(list)).wantStatus(t, http.StatusOK, "?nextToken=a%2Bb%20c&type=SYSTEM_DEFINED>")

	refused := post(encoded, "{}", "X-Expect-Other-Body: 1")
	refused.wantStatus(t, http.StatusForbidden, "x-amz-security-token:"+strings.Repeat("*", len(keys.SessionToken)))
	assert.Contains(t, refused.body, "Credential="+strings.Repeat("*", len(keys.ID)))
	assert.Equal(t, credential.Status(t.Context()).Health, inject.Rejected)

	f.reload(withBackends(runtime + " " + mirrorURL))
	post(encoded, "{}").wantStatus(t, http.StatusOK, "<nexus.corp.test/repo"+encoded+">")
	assert.Equal(t, credential.Status(t.Context()).Health, inject.Healthy)
}
