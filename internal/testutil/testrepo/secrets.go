package testrepo

import (
	"encoding/pem"
	"math/rand/v2"
	"strings"
)

// RandomText returns random letters and digits, which are the same for the same seed. Tests
// build their fake secrets from it, so that secret scanners find nothing in this source code.
func RandomText(seed uint64, length int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz234567"
	random, text := rand.New(rand.NewPCG(seed, 0)), make([]byte, length)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

// FakeAWSKey returns a string that looks like an AWS access key ID.
func FakeAWSKey(seed uint64) string { return "AKIA" + strings.ToUpper(RandomText(seed, 16)) }

// FakePrivateKey returns a string that looks like an OpenSSH private key file.
func FakePrivateKey(seed uint64) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: []byte(RandomText(seed, 400))}))
}
