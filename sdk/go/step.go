// Package wasmstep turns a typed Go function into a wasmstep step.
package wasmstep

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"unsafe"

	"wasmstep/internal/abi"
)

// Meta is what a step tells the host about itself. Every field is optional.
type Meta struct {
	Description string `json:"description,omitempty"`
	Input       Schema `json:"input,omitempty"`
	Output      Schema `json:"output,omitempty"`
	Config      Schema `json:"config,omitempty"`
	Answer      Schema `json:"answer,omitempty"`
	// Suspend is "again" or "next" for a step that calls Suspend.
	Suspend string `json:"suspend,omitempty"`
}

// Schema is the text of a JSON Schema.
type Schema string

// MarshalJSON writes the schema as JSON, not as a string.
func (schema Schema) MarshalJSON() ([]byte, error) {
	return []byte(schema), nil
}

var step struct {
	meta Meta
	run  func(input []byte) (any, error)
}

// Export makes run this component's step. Call it from an init function: main never runs.
func Export[I, O any](meta Meta, run func(I) (O, error)) {
	step.meta = meta
	step.run = func(text []byte) (any, error) {
		input, err := read[I]("the input", text)
		if err != nil {
			return nil, err
		}
		return run(input)
	}
}

// Permanent marks an error that another try cannot help, so none is made.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

type permanent struct{ error }

func (err permanent) Unwrap() error { return err.error }

// read keeps every digit: a number in an `any` is a json.Number.
func read[T any](what string, text []byte) (value T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return value, Permanent(fmt.Errorf("cannot read %s: %w", what, err))
	}
	return value, nil
}

func run(input []byte) (text []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			debug.PrintStack()
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	output, err := step.run(input)
	if err != nil {
		return nil, err
	}
	if text, err = json.Marshal(output); err != nil {
		return nil, Permanent(fmt.Errorf("cannot write the output as JSON: %w", err))
	}
	return text, nil
}

// An export's result, kept from the collector until the host has read it.
var returned struct {
	area abi.Area
	text []byte
}

func returnText(word int, text []byte) *abi.Area {
	returned.text = text
	returned.area.Words[word] = uint32(uintptr(unsafe.Pointer(unsafe.SliceData(text))))
	returned.area.Words[word+1] = uint32(len(text))
	return &returned.area
}

//go:wasmexport wasmstep:step/step@0.1.0#execute
func execute(address, length uint32) *abi.Area {
	output, err := run(abi.Call(func(*abi.Area) []byte { return abi.Copy(address, length) }))
	if err == nil {
		return returnText(1, output)
	}
	returned.area.Words[0] = 1
	if errors.As(err, new(permanent)) {
		returned.area.Words[3] = 1
	}
	return returnText(1, bytes.ToValidUTF8([]byte(err.Error()), []byte("\uFFFD")))
}

//go:wasmexport wasmstep:step/meta@0.1.0#describe
func describe() *abi.Area {
	if step.run == nil {
		panic("call wasmstep.Export from an init function: main never runs")
	}
	text, err := json.Marshal(step.meta)
	if err != nil {
		panic(fmt.Errorf("a schema in wasmstep.Meta is not JSON: %w", err))
	}
	return returnText(0, text)
}
