// Sdk requests a streamed reply through the official Go SDK of Anthropic or OpenAI, and prints
// it. The SDK gets no settings but those in the environment, so the end-to-end tests can show
// that a session's variables are enough.
//
// This program is a module of its own, so that the SDKs are not dependencies of Sandstile.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
)

func main() {
	providers := map[string]func(context.Context) error{"anthropic": streamFromAnthropic, "openai": streamFromOpenAI}
	if len(os.Args) != 2 || providers[os.Args[1]] == nil {
		log.Fatal("usage: sdk (anthropic | openai)")
	}
	err := providers[os.Args[1]](context.Background())
	if apiErr, ok := errors.AsType[*openai.Error](err); ok {
		log.Fatal(err, ": ", apiErr.Message) // The error's own text lacks the server's message.
	}
	if err != nil {
		log.Fatal(err)
	}
}

func streamFromAnthropic(ctx context.Context) error {
	client := anthropic.NewClient()
	if _, err := client.Models.List(ctx, anthropic.ModelListParams{}); err != nil {
		return err
	}
	stream := client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model:     "mock",
		MaxTokens: 100,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))},
	})
	for stream.Next() {
		fmt.Print(stream.Current().Delta.Text)
	}
	return stream.Err()
}

func streamFromOpenAI(ctx context.Context) error {
	client := openai.NewClient()
	if _, err := client.Models.List(ctx); err != nil {
		return err
	}
	stream := client.Responses.NewStreaming(ctx, responses.ResponseNewParams{
		Model: "mock",
		Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")},
	})
	for stream.Next() {
		for _, content := range stream.Current().Item.Content {
			fmt.Print(content.Text)
		}
	}
	return stream.Err()
}
