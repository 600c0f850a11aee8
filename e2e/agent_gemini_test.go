//go:build e2e

package e2e

var geminiCase agentCase
