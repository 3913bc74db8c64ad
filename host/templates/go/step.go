package main

import (
	"cmp"
	"fmt"

	"wasmstep"
)

func init() {
	wasmstep.Export(wasmstep.Meta{
		Description: "Greets a person",
		Input:       `{"type": "object", "properties": {"name": {"type": "string"}}}`,
		Output:      `{"type": "object", "required": ["greeting"], "properties": {"greeting": {"type": "string"}}}`,
	}, greet)
}

type person struct {
	Name string `json:"name"`
}

type greeting struct {
	Greeting string `json:"greeting"`
}

func greet(input person) (greeting, error) {
	name := cmp.Or(input.Name, "world")
	fmt.Println("greeting", name)
	return greeting{"Hello, " + name + "!"}, nil
}

// Go needs a main function, but the host never calls it.
func main() {}
