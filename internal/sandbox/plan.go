package sandbox

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// A Plan is what a sandbox is made from. The command sends it to serve, which stores it for a resume.
type Plan struct {
	Engine       EngineName    `json:"engine" enum:"docker,podman"`
	EngineID     string        `json:"engine_id,omitempty" doc:"The id of the engine that the docker or podman command reached"`
	Settings     Settings      `json:"settings"`
	Unenforced   []Controller  `json:"unenforced,omitempty" enum:"cpu,memory,pids" doc:"The limits for which the engine has no cgroup controller"`
	Repositories []repo.Source `json:"repositories" nullable:"false"`
	Review       bool          `json:"review,omitempty" doc:"The sandbox is for a review: its session is read-only, and nothing of it is stored"`
	// Recipe is an encoded launch.Recipe. It stays encoded so that serve stores it whole, even
	// if the command is of a later version.
	Recipe json.RawMessage `json:"recipe" doc:"The command's other arguments, which only run and resume read"`
}

// Settings are a sandbox's image and limits. They come from the configuration's sandbox section,
// and the flags of run override them.
type Settings struct {
	Image      string            `json:"image" doc:"The image. In the configuration, empty means the default image"`
	CPUs       float64           `json:"cpus" exclusiveMinimum:"0"`
	Memory     int64             `json:"memory" minimum:"1" doc:"The memory limit, in bytes"`
	PIDs       int               `json:"pids" minimum:"1"`
	Disk       int64             `json:"disk,omitempty" minimum:"1" doc:"The disk limit of the sandbox and its services together, in bytes. The default is the configured limit"`
	Idle       duration.Duration `json:"idle" doc:"How long the sandbox may stay idle"`
	Turn       duration.Duration `json:"turn" doc:"How long the agent may stay active with no input"`
	StoreEvery duration.Duration `json:"store_every" doc:"How often the changes of a running sandbox are stored"`
}

// DefaultSettings are the settings that apply where the configuration gives none.
var DefaultSettings = Settings{
	CPUs:       4,
	Memory:     8 << 30,
	PIDs:       4096,
	Disk:       20 << 30,
	Idle:       duration.Duration(15 * time.Minute),
	Turn:       duration.Duration(2 * time.Hour),
	StoreEvery: duration.Duration(3 * time.Minute),
}

// An EngineName is the name of a container engine's command.
type EngineName string

// The supported engines.
const (
	Docker EngineName = "docker"
	Podman EngineName = "podman"
)

// EngineNames lists the supported engines in order of preference.
var EngineNames = []EngineName{Docker, Podman}

// A Controller is a cgroup controller, which enforces one of a container's limits.
type Controller string

// The controllers that a sandbox's limits need.
const (
	ControllerCPU    Controller = "cpu"
	ControllerMemory Controller = "memory"
	ControllerPIDs   Controller = "pids"
)

// ForHelper returns the plan with the limits of a helper container. They are loose enough that
// a tight limit on the agent cannot keep its changes from being stored.
func (p Plan) ForHelper() Plan {
	const minMemory = 2 << 30
	p.Settings.PIDs = max(p.Settings.PIDs, DefaultSettings.PIDs)
	p.Settings.Memory = max(p.Settings.Memory, minMemory)
	return p
}

// AcceptedSecrets returns the secrets that the user has let into any of the session's sandboxes.
// They are the only part of the recipe that serve reads.
func (p Plan) AcceptedSecrets() (*secrets.Set, error) {
	var recipe struct {
		Accepted []secrets.Digest `json:"accepted"`
	}
	if len(p.Recipe) > 0 {
		if err := json.Unmarshal(p.Recipe, &recipe); err != nil {
			return nil, fmt.Errorf("what the session was started with cannot be read: %w", err)
		}
	}
	return secrets.NewSet(recipe.Accepted), nil
}
