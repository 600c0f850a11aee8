package toolsetup

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestGradleLoginOfPreviousSessionIsRemoved(t *testing.T) {
	dir := newHome(t, files{gradlePropertiesFile: "before=1"})
	assert.NoError(t, setGradleProperties(dir, "systemProp.http.proxyPassword=earlier\n"))
	dir = newHome(t, files{gradlePropertiesFile: assert.ReadFiles(t, dir)[gradlePropertiesFile] + "after=2"})
	assert.NoError(t, setGradleProperties(dir, "systemProp.http.proxyPassword=later\n"))
	if got := assert.ReadFiles(t, dir)[gradlePropertiesFile]; strings.Contains(got, "earlier") || strings.Index(got, "after") > strings.Index(got, "later") {
		t.Errorf("want only the later password, and at the end:\n%s", got)
	}
	assert.NoError(t, setGradleProperties(dir, ""))
	assert.Files(t, dir, files{gradlePropertiesFile: "before=1\n\nafter=2"})
}
