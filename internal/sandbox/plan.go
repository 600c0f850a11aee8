package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
)

// Settings are what the configuration says under sandbox, or a run's flags make of that.
type Settings struct {
	Image      string            `json:"image" doc:"Empty in the configuration for the default one"`
	CPUs       float64           `json:"cpus" exclusiveMinimum:"0"`
	Memory     int64             `json:"memory" minimum:"1" doc:"In bytes"`
	PIDs       int               `json:"pids" minimum:"1"`
	Disk       int64             `json:"disk,omitempty" minimum:"1" doc:"In bytes, for the sandbox and its services together. Without it, the configuration's"`
	Idle       duration.Duration `json:"idle" doc:"How long nothing may happen"`
	Turn       duration.Duration `json:"turn" doc:"How long the agent may stay active with no input"`
	StoreEvery duration.Duration `json:"store_every"`
}

// Defaults are the settings where the configuration is silent.
var Defaults = Settings{
	CPUs: 4, Memory: 8 << 30, PIDs: 4096, Disk: 20 << 30,
	Idle: duration.Duration(15 * time.Minute), Turn: duration.Duration(2 * time.Hour), StoreEvery: duration.Duration(3 * time.Minute),
}

// A Plan is what a sandbox is made from. It is kept for a resume.
type Plan struct {
	Engine       engine.Engine       `json:"engine" enum:"docker,podman"`
	EngineID     string              `json:"engine_id,omitempty" doc:"Which one that command led to"`
	Settings     Settings            `json:"settings"`
	Unenforced   []engine.Controller `json:"unenforced,omitempty" enum:"cpu,memory,pids" doc:"The limits for which the engine has no controller"`
	Repositories []repo.Source       `json:"repositories" nullable:"false"`
	Review       bool                `json:"review,omitempty" doc:"Its session is read-only, and nothing of it is kept"`
	Recipe       json.RawMessage     `json:"recipe" doc:"The rest, which only run and resume read"`
}

// ForHelper loosens tight limits, which must not cost the changes.
func (p Plan) ForHelper() Plan {
	const memory = 2 << 30
	p.Settings.PIDs, p.Settings.Memory = max(p.Settings.PIDs, Defaults.PIDs), max(p.Settings.Memory, memory)
	return p
}

// CheckEngine fails if the command now leads to another engine, where the sandbox's
// absence would mean nothing.
func (p Plan) CheckEngine(ctx context.Context) error {
	if p.EngineID == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	machine, err := p.Engine.Machine(ctx)
	if err == nil && machine.ID != p.EngineID {
		err = ErrOtherEngine
	}
	return err
}

var ErrOtherEngine = errors.New("serve reaches another engine than the sandbox's: switch the context back, or restart serve with the same DOCKER_HOST or CONTAINER_HOST")
