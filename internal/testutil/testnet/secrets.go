package testnet

import (
	"encoding/pem"
	"math/rand/v2"
	"strings"
)

// RandomText returns letters and digits, the same for the same seed. Tests put their made-up
// secrets together from it, so that no scanner takes this repository for leaking one.
func RandomText(seed uint64, length int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz234567"
	random, text := rand.New(rand.NewPCG(seed, 0)), make([]byte, length)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

// MadeUpAWSKey returns what looks like an access key's id.
func MadeUpAWSKey(seed uint64) string { return "AKIA" + strings.ToUpper(RandomText(seed, 16)) }

// MadeUpPrivateKey returns what looks like an SSH key's file.
func MadeUpPrivateKey(seed uint64) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: []byte(RandomText(seed, 400))}))
}
