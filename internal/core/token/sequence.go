package token

import (
	"bytes"
	"cmp"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Step is one call of the executor contract.
type Step struct {
	Target common.Address
	Value  *big.Int
	Data   []byte
	Token  bool
}

// Parts returns each step of a sequence as a request of its own. They share the steps' actions. For any other
// request it returns just that.
func Parts(request *txmeshv1.SubmitTransactionRequest) []*txmeshv1.SubmitTransactionRequest {
	if request.GetSequence() == nil {
		return []*txmeshv1.SubmitTransactionRequest{request}
	}
	parts := make([]*txmeshv1.SubmitTransactionRequest, len(request.GetSequence().Steps))
	for i, step := range request.GetSequence().Steps {
		parts[i] = &txmeshv1.SubmitTransactionRequest{Chain: request.Chain}
		switch action := step.GetAction().(type) {
		case *txmeshv1.SequenceStep_Issue:
			parts[i].Action = &txmeshv1.SubmitTransactionRequest_Issue{Issue: action.Issue}
		case *txmeshv1.SequenceStep_Redeem:
			parts[i].Action = &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: action.Redeem}
		case *txmeshv1.SequenceStep_Transfer:
			parts[i].Action = &txmeshv1.SubmitTransactionRequest_Transfer{Transfer: action.Transfer}
		case *txmeshv1.SequenceStep_Call:
			parts[i].Action = &txmeshv1.SubmitTransactionRequest_Call{Call: action.Call}
		}
	}
	return parts
}

// Split returns a record for each step of a sequence, with only what Payload and Confirms read. For any other
// record it returns just that.
func Split(r *recordpb.Record) (records []*recordpb.Record) {
	if r.Sequence == nil {
		return []*recordpb.Record{r}
	}
	for i, part := range Parts(proto.CloneOf(r.Transaction.Request)) {
		// The executor is the caller, so the key's own tokens must be named. A ledger's move has its payer.
		if transfer := part.GetTransfer(); transfer != nil {
			transfer.From = cmp.Or(transfer.From, r.Sequence.Moves[i].GetAccount(), r.Pin)
		}
		records = append(records, &recordpb.Record{Transaction: &txmeshv1.Transaction{Request: part}, Try: r.Try})
		if part.GetCall() == nil {
			records[i].Token = r.Sequence.Moves[i]
		}
	}
	return records
}

func sequencePayload(r *recordpb.Record) *recordpb.Try {
	var steps []Step
	total := new(big.Int)
	for _, part := range Split(r) {
		try := Payload(part)
		steps = append(steps, Step{common.HexToAddress(try.To), units.Stored(try.Value), try.Data, part.Token != nil})
		total.Add(total, units.Stored(try.Value))
	}
	data, _ := contracts.Executor().ABI.Pack("execute", steps) // A Step always packs.
	return &recordpb.Try{To: r.Sequence.Executor, Value: total.String(), Data: data}
}

// Steps reads the executor's calldata. It takes only the one encoding that the mesh makes, so that the contract
// cannot read other steps out of the same bytes.
func Steps(data []byte) (steps []Step, ok bool) {
	method := contracts.Executor().ABI.Methods["execute"]
	arguments, ok := bytes.CutPrefix(data, method.ID)
	if !ok {
		return nil, false
	}
	values, err := calldata.Unpack(method.Inputs, arguments)
	if err != nil || method.Inputs.Copy(&steps, values) != nil {
		return nil, false
	}
	again, err := method.Inputs.Pack(steps)
	return steps, err == nil && bytes.Equal(again, arguments)
}
