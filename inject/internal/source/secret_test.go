package source

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestSecretPrintsAsRedacted(t *testing.T) {
	value := assert.Must(newSecret("made-up"))(t)
	fields := zapcore.NewMapObjectEncoder()
	zap.Any("key", value).AddTo(fields)
	got := fmt.Sprintf("%v %#[1]v %[1]x %s %s", value, strings.Trim(string(assert.Must(json.Marshal(value))(t)), `"`), fields.Fields["key"])
	if want := strings.TrimSpace(strings.Repeat("[redacted] ", 5)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
