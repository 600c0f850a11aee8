package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
	"github.com/sandstile/sandstile/internal/sandbox/relay"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
)

const serviceDialTimeout = 10 * time.Second

// newInsideCommand has what a sandbox's containers run. It is no part of the interface.
func newInsideCommand() *cobra.Command {
	cmd := group("inside", "What a sandbox's containers run")
	cmd.Hidden = true
	for name, work := range map[sandbox.Job]func(context.Context, []string) error{
		sandbox.InitVolumes:        func(context.Context, []string) error { return launch.InitVolumes(os.Stdin) },
		sandbox.CopyRepositories:   func(ctx context.Context, _ []string) error { return repo.Plant(ctx, os.Stdin, sandbox.Layout) },
		sandbox.Collect:            collectWork,
		sandbox.UnpackConversation: func(context.Context, []string) error { return conversation.Unpack(os.Stdin, sandbox.HomeFolder) },
		sandbox.PackConversation:   func(context.Context, []string) error { return conversation.Pack(os.Stdout, sandbox.HomeFolder) },
		sandbox.RunRelay:           relayOverStdio,
		sandbox.Review:             reviewInside,
		sandbox.Wait:               publishAndWait,
		sandbox.OnTerminal:         runOnTerminal,
		inForeground:               runInForeground,
		sandbox.WatchDisk:          watchDisk,
		sandbox.MeasureDisk:        measureDisk,
	} {
		cmd.AddCommand(&cobra.Command{
			Use: string(name), Hidden: true,
			RunE: action(func(cmd *cobra.Command, args []string) error { return work(cmd.Context(), args) }),
		})
	}
	return cmd
}

// collectWork takes the room for the changes, in bytes, as its argument.
func collectWork(ctx context.Context, args []string) (err error) {
	layout := sandbox.Layout
	if layout.Room, err = strconv.ParseInt(strings.Join(args, " "), 10, 64); err != nil {
		return fmt.Errorf("reading the room for the changes: %w", err)
	}
	return repo.Collect(ctx, os.Stdout, layout)
}

// relayOverStdio takes the relay's configuration as its argument.
func relayOverStdio(ctx context.Context, args []string) error {
	var config loopback.Config
	if err := json.Unmarshal([]byte(strings.Join(args, "")), &config); err != nil {
		return fmt.Errorf("reading the relay's configuration: %w", err)
	}
	return loopback.Run(ctx, config, func(ctx context.Context, listeners map[filter.Protocol]net.Listener) error {
		return relay.Carry(ctx, newStdio(), listeners)
	})
}

// A stdio can be closed during a read, which stdin itself cannot.
type stdio struct {
	io.ReadCloser
	io.Writer
}

func newStdio() stdio {
	in, pipe := io.Pipe()
	go func() { // ends with the process
		_, err := io.Copy(pipe, os.Stdin)
		_ = pipe.CloseWithError(err)
	}()
	return stdio{in, os.Stdout}
}

// publishAndWait is the sandbox's own process. Each of ports is like 5432=db:5432.
func publishAndWait(ctx context.Context, ports []string) error {
	for _, item := range ports {
		text, target, _ := strings.Cut(item, "=")
		port, err := strconv.ParseUint(text, 10, 16)
		if err == nil {
			err = relay.Publish(ctx, uint16(port), func() (*net.TCPConn, error) { return dialService(target) })
		}
		if err != nil {
			return fmt.Errorf("publishing %s: %w", item, err)
		}
	}
	select {} // not until a signal, or an agent's `pkill` would end its sandbox
}

func runOnTerminal(ctx context.Context, command []string) error {
	if len(command) == 0 {
		return errors.New("give a command")
	}
	code, err := terminal.Serve(os.Stdin, os.Stdout, exec.CommandContext(context.WithoutCancel(ctx), sandbox.Program, append([]string{"inside", string(inForeground), "--"}, command...)...))
	if err != nil {
		return err
	}
	return exitCode(code)
}

// inForeground is the job that runOnTerminal puts between the terminal and the command.
const inForeground sandbox.Job = "foreground"

func runInForeground(_ context.Context, command []string) error {
	if len(command) == 0 {
		return errors.New("give a command")
	}
	code, err := terminal.Foreground(command)
	if err != nil {
		return err
	}
	return exitCode(code)
}

// dialService reaches a neighbour on the sandbox's own network.
func dialService(address string) (*net.TCPConn, error) {
	conn, err := (&net.Dialer{Timeout: serviceDialTimeout}).Dial("tcp", address)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}
