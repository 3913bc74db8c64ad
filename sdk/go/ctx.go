package wasmstep

import (
	"encoding/json"
	"fmt"
	"time"

	"wasmstep/internal/abi"
)

// RunInfo says which execution this is.
type RunInfo struct {
	RunID      string
	WorkflowID string
	// StepID is the step's path in the run, such as each[2]/check.
	StepID string
	// Attempt is 1 at first, and one more after each failed try.
	Attempt int
	// IdempotencyKey is the same on every try of this step in this run, and different everywhere else.
	IdempotencyKey string
}

// Info says which execution this is.
func Info() RunInfo {
	return abi.Call(func(area *abi.Area) RunInfo {
		hostInfo(area)
		text := func(word int) string { return string(area.Bytes(word)) }
		return RunInfo{text(0), text(2), text(4), int(area.Words[6]), text(7)}
	})
}

// InputData is the input that the workflow was started with.
func InputData[T any]() (T, error) {
	return fetch[T]("the workflow's input", hostInputData)
}

// Config is the node's config from the workflow file, or {}.
func Config[T any]() (T, error) {
	return fetch[T]("the config", hostConfig)
}

// ResumeData is the answer to a suspension, for the one step that it is meant for; otherwise nil.
func ResumeData[T any]() (*T, error) {
	return fetchOptional[T]("the answer", hostResumeData)
}

// SuspendPayload is, for a step that runs again with its answer, what it suspended with; otherwise nil.
func SuspendPayload[T any]() (*T, error) {
	return fetchOptional[T]("the suspend payload", hostSuspendPayload)
}

// GetStepResult is the output of an earlier step, or nil if that step has not finished.
func GetStepResult[T any](stepID string) (*T, error) {
	return fetchOptional[T]("the result of "+stepID, func(area *abi.Area) { hostGetStepResult(stepID, area) })
}

// Suspend parks the run until someone answers, and shows them payload. It never returns, and
// no deferred function runs.
func Suspend(payload any) {
	hostSuspend(true, write("the suspend payload", payload))
}

// Emit tells those who watch the run at once, by the event step.emit.
func Emit(value any) {
	hostEmit(write("the emitted value", value))
}

func write(what string, value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Errorf("cannot write %s as JSON: %w", what, err))
	}
	return string(text)
}

// RetryAfter asks that, should this try fail, the next one start no sooner than delay from now.
func RetryAfter(delay time.Duration) {
	hostRetryAfter(max(0, delay.Milliseconds()))
}

func fetch[T any](what string, call func(*abi.Area)) (T, error) {
	return read[T](what, abi.Call(func(area *abi.Area) []byte {
		call(area)
		return area.Bytes(0)
	}))
}

func fetchOptional[T any](what string, call func(*abi.Area)) (*T, error) {
	text := abi.Call(func(area *abi.Area) []byte {
		if call(area); area.Tag(0) == 0 {
			return nil
		}
		return area.Bytes(1)
	})
	if text == nil {
		return nil, nil
	}
	value, err := read[T](what, text)
	return &value, err
}

//go:wasmimport wasmstep:step/ctx@0.1.0 info
func hostInfo(*abi.Area)

//go:wasmimport wasmstep:step/ctx@0.1.0 input-data
func hostInputData(*abi.Area)

//go:wasmimport wasmstep:step/ctx@0.1.0 config
func hostConfig(*abi.Area)

//go:wasmimport wasmstep:step/ctx@0.1.0 resume-data
func hostResumeData(*abi.Area)

//go:wasmimport wasmstep:step/ctx@0.1.0 suspend-payload
func hostSuspendPayload(*abi.Area)

//go:wasmimport wasmstep:step/ctx@0.1.0 get-step-result
func hostGetStepResult(stepID string, area *abi.Area)

//go:wasmimport wasmstep:step/ctx@0.1.0 suspend
func hostSuspend(hasPayload bool, payload string)

//go:wasmimport wasmstep:step/ctx@0.1.0 retry-after
func hostRetryAfter(milliseconds int64)

//go:wasmimport wasmstep:step/ctx@0.1.0 emit
func hostEmit(value string)
