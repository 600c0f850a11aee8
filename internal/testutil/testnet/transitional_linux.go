package testnet

import "github.com/sandstile/sandstile/internal/testutil/testenv"

// HangFile is [testenv.HangFile].
var HangFile = testenv.HangFile
