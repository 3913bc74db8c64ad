package main

import "wasmstep"

func init() {
	wasmstep.Export(wasmstep.Meta{
		Description: "Asks a person about a large refund",
		Input:       `{"type": "object", "required": ["refundCents", "voucherCents"]}`,
		Config:      `{"type": "object", "required": ["askAboveCents"]}`,
		Answer:      decisionSchema,
		Output:      decisionSchema,
		Suspend:     "again",
	}, approve)
}

const decisionSchema = `{"type": "object", "required": ["approved"], "properties": {"approved": {"type": "boolean"}}}`

type offer struct {
	RefundCents  int64 `json:"refundCents"`
	VoucherCents int64 `json:"voucherCents"`
}

type decision struct {
	Approved bool `json:"approved"`
}

func approve(input offer) (*decision, error) {
	if answer, err := wasmstep.ResumeData[decision](); answer != nil || err != nil {
		return answer, err
	}
	policy, err := wasmstep.Config[struct{ AskAboveCents int64 }]()
	if err != nil {
		return nil, err
	}
	if input.RefundCents+input.VoucherCents > policy.AskAboveCents {
		wasmstep.Suspend(input)
	}
	return &decision{Approved: true}, nil
}

func main() {}
