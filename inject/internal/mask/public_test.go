package mask

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testrepo"
)

func TestKnownPartsOfACloudsTokenAreNoFootholdForGuessing(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	signature := fmt.Sprintf("%x", testrepo.RandomText(1, 32))
	// Each secret has this many characters at its start and its end that others can know.
	for secret, known := range map[string][2]int{
		"ABSK" + encode("BedrockAPIKey-abcd-at-123456789012:"+testrepo.RandomText(1, 60)):                                                                 {50, 0},
		"bedrock-api-key-" + encode("bedrock.amazonaws.com/?Action=CallWithBearerToken&X-Amz-Signature="+signature+"&X-Amz-SignedHeaders=host&Version=1"): {104, 46},
		"IQoJb3JpZ2lu" + testrepo.RandomText(1, 600):                                                                                                      {200, 0},
		"ya29.c." + testrepo.RandomText(1, 200):                                                                                                           {16, 0},
	} {
		const guess = 8
		m := New(secret)
		for _, text := range []string{secret[:known[0]+guess], secret[len(secret)-known[1]-guess:]} {
			assert.Equal(t, m.Text(text), text)
		}
		assert.Equal(t, strings.Trim(m.Text(secret)[:len(secret)-known[1]-2], "*"), "")
	}
}
