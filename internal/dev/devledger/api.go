package devledger

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/ledgerpb"
)

// Fault is something that may strike one call.
type Fault string

// The faults.
const (
	// Down has a call reach no validator.
	Down Fault = "a validator is down"
	// Lag has a call reach one that is some rounds behind.
	Lag Fault = "a validator lags"
	// OnlyDuplicates has it list just the failed attempts.
	OnlyDuplicates Fault = "a validator shows only failed attempts"
	// Lose has it take a submission, and drop it.
	Lose Fault = "a submission is lost"
	// NoAnswer has it keep a submission, and the answer get lost.
	NoAnswer Fault = "a submission gets no answer"
	// Duplicate has a submission be executed twice.
	Duplicate Fault = "a submission is duplicated"
	// Slow keeps a submission out of a round.
	Slow Fault = "a submission misses a round"
)

// Faults lists them all.
var Faults = []Fault{Down, Lag, OnlyDuplicates, Lose, NoAnswer, Duplicate, Slow}

// Regions are those that have an endpoint.
var Regions = []string{"us-east5", "us-central1", "europe-west3"}

const (
	maxPool = 10_000
	maxLag  = 8
)

// Condition is what lastingly ails a region. The zero value is nothing.
type Condition struct {
	// Always strikes each of its calls.
	Always Fault
	// StuckAt, if set, is the last round that its validators know.
	StuckAt int64
}

// Set puts a region in a condition.
func (l *Ledger) Set(region string, condition Condition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.regions[region] = condition
}

// Round returns the newest.
func (l *Ledger) Round() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.round
}

func (l *Ledger) strikes(fault Fault) bool { return l.Chance != nil && l.Chance(fault) }

// Endpoint returns the resource name of a region's endpoint.
func Endpoint(region string) string {
	return "projects/dev/locations/" + region + "/endpoints/simulated"
}

// API serves a ledger's regions.
type API struct {
	ledgerpb.UnimplementedUniversalLedgerServer
	Ledger *Ledger
}

// validator is the one that a call reaches.
type validator struct {
	*Ledger
	condition Condition
	// known is the last round that it has.
	known int64
}

func (v validator) suffers(fault Fault) bool { return v.condition.Always == fault || v.strikes(fault) }

// reach needs the ledger locked.
func (a API) reach(ctx context.Context, field, endpoint string) (validator, error) {
	i := slices.IndexFunc(Regions, func(region string) bool { return Endpoint(region) == endpoint })
	if i < 0 {
		return validator{}, status.Error(codes.NotFound, "there is no such endpoint")
	}
	routing := metadata.ValueFromIncomingContext(ctx, "x-goog-request-params")
	if !slices.Contains(routing, field+"="+url.QueryEscape(endpoint)) {
		return validator{}, status.Error(codes.InvalidArgument, "x-goog-request-params does not name the endpoint")
	}
	v := validator{Ledger: a.Ledger, condition: a.Ledger.regions[Regions[i]], known: a.Ledger.round}
	if v.suffers(Down) {
		return v, status.Error(codes.Unavailable, "no validator answers")
	}
	if v.suffers(Lag) {
		v.known -= 1 + (v.round+int64(i))%maxLag
	}
	if v.condition.StuckAt > 0 {
		v.known = min(v.known, v.condition.StuckAt)
	}
	// Every validator knows the accounts that were opened at the start.
	for _, states := range v.states {
		v.known = max(v.known, states[0].RoundId)
	}
	return v, nil
}

// GetEndpoint confirms a name.
func (a API) GetEndpoint(ctx context.Context, request *ledgerpb.GetEndpointRequest) (*ledgerpb.Endpoint, error) {
	a.Ledger.mu.Lock()
	defer a.Ledger.mu.Unlock()
	_, err := a.reach(ctx, "name", request.Name)
	return &ledgerpb.Endpoint{Name: request.Name}, err
}

// ListEndpoints lists a region's one endpoint.
func (a API) ListEndpoints(
	_ context.Context, request *ledgerpb.ListEndpointsRequest,
) (*ledgerpb.ListEndpointsResponse, error) {
	list := new(ledgerpb.ListEndpointsResponse)
	for _, region := range Regions {
		if strings.HasPrefix(Endpoint(region), request.Parent+"/endpoints/") {
			list.Endpoints = append(list.Endpoints, &ledgerpb.Endpoint{Name: Endpoint(region)})
		}
	}
	return list, nil
}

// SubmitTransaction checks the signatures, and the sequence number as far as the validator knows it.
func (a API) SubmitTransaction(
	ctx context.Context, request *ledgerpb.SubmitTransactionRequest,
) (*ledgerpb.SubmitTransactionResponse, error) {
	a.Ledger.mu.Lock()
	defer a.Ledger.mu.Unlock()
	v, err := a.reach(ctx, "endpoint", request.Endpoint)
	if err != nil {
		return nil, err
	}
	signed := request.SerializedSignedTransaction
	tx, err := v.validate(signed, false)
	if err != nil {
		return nil, err
	}
	switch due := v.at(tx.SenderId, v.known).SequenceNumber; {
	case tx.SequenceNumber < due, tx.SequenceNumber > due && !v.rules.AcceptsAhead:
		return nil, status.Errorf(codes.FailedPrecondition, "the sequence number is %d, not %d", tx.SequenceNumber, due)
	case len(v.pool) >= maxPool:
		return nil, status.Error(codes.ResourceExhausted, "too many transactions are pending")
	}
	if !v.suffers(Lose) {
		v.pool = append(v.pool, signed)
		if v.suffers(Duplicate) {
			v.pool = append(v.pool, signed)
		}
	}
	if v.suffers(NoAnswer) {
		return nil, status.Error(codes.DeadlineExceeded, "no majority has answered in time")
	}
	return &ledgerpb.SubmitTransactionResponse{TransactionDigestHex: digest(signed)}, nil
}

// QueryTransactionState lists the attempts that the validator knows.
func (a API) QueryTransactionState(
	ctx context.Context, request *ledgerpb.QueryTransactionStateRequest,
) (*ledgerpb.QueryTransactionStateResponse, error) {
	a.Ledger.mu.Lock()
	defer a.Ledger.mu.Unlock()
	v, err := a.reach(ctx, "endpoint", request.Endpoint)
	if err != nil {
		return nil, err
	}
	var attempts []*ledgerpb.TransactionAttempt
	pending := &ledgerpb.TransactionAttempt{Status: ledgerpb.TransactionAttempt_PENDING}
	for _, proof := range v.executed[request.TransactionDigestHex] {
		switch round := proof.RoundCertificate.RoundId; {
		case round == v.known+1:
			attempts = append(attempts, pending)
		case round > v.known, succeeded(proof) && v.suffers(OnlyDuplicates):
		default:
			attempts = append(attempts,
				&ledgerpb.TransactionAttempt{Status: ledgerpb.TransactionAttempt_FINALIZED, ProofOfInclusion: proof})
		}
	}
	for _, signed := range v.pool {
		if v.known == v.round && digest(signed) == request.TransactionDigestHex {
			attempts = append(attempts, pending)
		}
	}
	if len(attempts) == 0 {
		return nil, status.Error(codes.NotFound, "the transaction is not known")
	}
	return &ledgerpb.QueryTransactionStateResponse{TransactionAttempts: attempts}, nil
}

// QueryAccount reads an account at a round that the validator has.
func (a API) QueryAccount(
	ctx context.Context, request *ledgerpb.QueryAccountRequest,
) (*ledgerpb.QueryAccountResponse, error) {
	a.Ledger.mu.Lock()
	defer a.Ledger.mu.Unlock()
	v, err := a.reach(ctx, "endpoint", request.Endpoint)
	if err != nil {
		return nil, err
	}
	round := v.known
	if request.RoundId > round {
		return nil, status.Errorf(codes.OutOfRange, "round %d is not final here", request.RoundId)
	} else if request.RoundId != 0 {
		round = request.RoundId
	}
	account := proto.CloneOf(v.at(request.AccountId, round))
	if account == nil {
		return nil, status.Error(codes.NotFound, "there is no such account")
	}
	account.RoundId = round
	return &ledgerpb.QueryAccountResponse{Account: account}, nil
}
