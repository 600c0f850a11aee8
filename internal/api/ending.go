package api

// An Ending is the reason why a sandbox's session ended.
type Ending string

// These are the endings. [Ending.Cause] describes each of them.
const (
	EndingExited         Ending = "exited"
	EndingFailed         Ending = "failed"
	EndingUser           Ending = "user"
	EndingIdle           Ending = "idle"
	EndingTurn           Ending = "turn"
	EndingDisk           Ending = "disk"
	EndingDiskFull       Ending = "disk_full"
	EndingAbandoned      Ending = "abandoned"
	EndingServeStopped   Ending = "serve_stopped"
	EndingServeRestarted Ending = "serve_restarted"
)

// Cause returns a clause that completes the sentence "The session ended because".
func (e Ending) Cause() string {
	return map[Ending]string{
		EndingExited:         "its command exited",
		EndingFailed:         "its sandbox failed",
		EndingUser:           "a user asked for that",
		EndingIdle:           "nothing happened for too long",
		EndingTurn:           "one turn took too long",
		EndingDisk:           "it used more disk space than its limit",
		EndingDiskFull:       "the engine's disk was nearly full",
		EndingAbandoned:      "the command that started it has gone",
		EndingServeStopped:   "serve stopped",
		EndingServeRestarted: "serve was restarted",
	}[e]
}
