package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"wasmstep"
	"wasmstep/wasihttp"
)

func init() {
	wasmstep.Export(wasmstep.Meta{Config: `{"type": "object", "required": ["do"]}`}, act)
}

type object = map[string]any

type settings struct {
	Do        string
	Permanent bool
	URL       string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func act(input object) (any, error) {
	config := must(wasmstep.Config[settings]())
	text, _ := input["text"].(string)
	switch {
	case config.Do == "echo":
		return input, nil
	case config.Do == "measure":
		var sum int64
		for _, number := range input["numbers"].([]any) {
			sum += must(number.(json.Number).Int64())
		}
		return object{"text": text, "bytes": len(text), "sum": sum}, nil
	case config.Do == "ask" && must(wasmstep.ResumeData[any]()) == nil:
		fmt.Print("asking")
		wasmstep.Suspend(input)
	case config.Do == "fail" && wasmstep.Info().Attempt == 1:
		wasmstep.RetryAfter(300 * time.Millisecond)
		wasmstep.Emit([]string{"é"})
		err := errors.New("told to fail ✗")
		if config.Permanent {
			err = fmt.Errorf("wrapped: %w", wasmstep.Permanent(err))
		}
		return nil, err
	case config.Do == "panic":
		panic("told to panic")
	case config.Do == "random":
		return rand.Float64(), nil
	case config.Do == "fetch":
		return fetch(config.URL, text)
	}
	return report(input), nil
}

func fetch(url, text string) (any, error) {
	request := must(http.NewRequest(http.MethodPost, url, strings.NewReader(text)))
	request.Header.Set("X-Request", "ping")
	reply, err := wasihttp.Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body := must(io.ReadAll(reply.Body))
	return object{"status": reply.StatusCode, "header": reply.Header.Get("X-Reply"), "body": string(body)}, nil
}

func report(input object) object {
	info := wasmstep.Info()
	return object{
		"runId":          info.RunID,
		"workflowId":     info.WorkflowID,
		"stepId":         info.StepID,
		"attempt":        info.Attempt,
		"idempotencyKey": info.IdempotencyKey,
		"input":          input,
		"inputData":      must(wasmstep.InputData[any]()),
		"resumeData":     must(wasmstep.ResumeData[any]()),
		"suspendPayload": must(wasmstep.SuspendPayload[any]()),
		"result":         must(wasmstep.GetStepResult[any]("first")),
	}
}

func main() {}
