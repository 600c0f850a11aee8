package sandbox

import "context"

// TransitionalHasImage and TransitionalLacks are set by package engine.
var (
	TransitionalHasImage func(ctx context.Context, name EngineName, image string) bool
	TransitionalLacks    func(ctx context.Context, name EngineName, machine any, image string) []Controller
)

// HasImage is engine.New(e).HasImage.
func (e EngineName) HasImage(ctx context.Context, image string) bool {
	return TransitionalHasImage(ctx, e, image)
}

// Lacks is engine.New(e).MissingControllers.
func (e EngineName) Lacks(ctx context.Context, machine any, image string) []Controller {
	return TransitionalLacks(ctx, e, machine, image)
}
