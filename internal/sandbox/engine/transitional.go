package engine

import (
	"context"

	"github.com/sandstile/sandstile/internal/sandbox"
)

// These have moved to package sandbox.
type (
	// Controller is sandbox.Controller.
	Controller = sandbox.Controller
)

// These have moved to package sandbox.
const (
	CPU    = sandbox.ControllerCPU
	Memory = sandbox.ControllerMemory
	PIDs   = sandbox.ControllerPIDs
)

func init() {
	sandbox.TransitionalHasImage = func(ctx context.Context, name sandbox.EngineName, image string) bool {
		return New(name).HasImage(ctx, image)
	}
	sandbox.TransitionalLacks = func(ctx context.Context, name sandbox.EngineName, machine any, image string) []sandbox.Controller {
		return New(name).MissingControllers(ctx, machine.(Machine), image)
	}
}
