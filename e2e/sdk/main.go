// Sdk asks a model for a streamed reply through a provider's official Go SDK, and
// prints it. It takes no setting but what the SDK finds in the environment.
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
	providers := map[string]func(context.Context) error{"anthropic": askAnthropic, "openai": askOpenAI}
	if len(os.Args) != 2 || providers[os.Args[1]] == nil {
		log.Fatal("usage: sdk (anthropic | openai)")
	}
	err := providers[os.Args[1]](context.Background())
	if answer, ok := errors.AsType[*openai.Error](err); ok {
		log.Fatal(err, ": ", answer.Message) // which its text leaves out
	} else if err != nil {
		log.Fatal(err)
	}
}

func askAnthropic(ctx context.Context) error {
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

func askOpenAI(ctx context.Context) error {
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
