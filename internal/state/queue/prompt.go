// Package queue carries prompts between services. A prompt says which record to look at, and holds nothing that cannot
// be worked out again, so one that is lost, late or repeated costs time and nothing else.
package queue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
)

// Reason is what a prompt asks for beyond a look at the record.
type Reason string

// The reasons.
const (
	// Resend asks the sender to send the record's whole lane again.
	Resend Reason = "resend"
	// Failover is Resend to another region.
	Failover Reason = "failover"
	// Gap asks the replacer to fill the prompt's nonce, which holds up the record.
	Gap Reason = "gap"
)

// Prompt is one line of JSON. A message holds the prompts that were ready together, at most MaxBatch.
type Prompt struct {
	ID          string  `json:"id"`
	Revision    uint64  `json:"revision"`
	Hash        string  `json:"hash,omitempty"`
	Nonce       *uint64 `json:"nonce,omitempty"`
	SentAtBlock uint64  `json:"sent_at_block,omitempty"`
	Reason      Reason  `json:"reason,omitempty"`
	// Ended says that the record has no further step, so no service needs to look at it.
	Ended bool `json:"ended,omitempty"`
	// Plan holds only for the record at Revision.
	Plan *Plan `json:"plan,omitempty"`
}

// Plan is what the planner has chosen for a try that it has not stored. All else follows from the request.
type Plan struct {
	At         time.Time `json:"at"`
	Signer     string    `json:"signer"`
	MinedNonce uint64    `json:"mined_nonce"`
	FromBlock  uint64    `json:"from_block"`
	GasLimit   uint64    `json:"gas_limit"`
	FeeCap     string    `json:"fee_cap"`
	Tip        string    `json:"tip"`
	Legacy     bool      `json:"legacy,omitempty"`
}

// MaxBatch is the most prompts in one message, and the most records that a service takes in one step.
const MaxBatch = 256

// ValidID matches a transaction's id. Nothing else may become part of a record's subject.
var ValidID = regexp.MustCompile(`^[0-9a-f]{32}$`)

func encode(prompts []Prompt) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, prompt := range prompts {
		if err := encoder.Encode(prompt); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func decode(data []byte) ([]Prompt, error) {
	var prompts []Prompt
	for decoder := json.NewDecoder(bytes.NewReader(data)); len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0; {
		var prompt Prompt
		switch {
		case decoder.Decode(&prompt) != nil:
			return nil, errors.New("it is not JSON prompts")
		case !ValidID.MatchString(prompt.ID):
			return nil, errors.New("a prompt has no valid id")
		case !slices.Contains([]Reason{"", Resend, Failover, Gap}, prompt.Reason):
			return nil, errors.New("a prompt has an unknown reason")
		case len(prompts) == MaxBatch:
			return nil, fmt.Errorf("it has more than %d prompts", MaxBatch)
		}
		prompts = append(prompts, prompt)
	}
	if len(prompts) == 0 {
		return nil, errors.New("it is empty")
	}
	return prompts, nil
}
