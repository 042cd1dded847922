package gateway

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/apikey"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// byRequest stands for the scope of the request that a method submits or changes, which it checks itself. Before
// the request is read, the key needs some scope of submit.
const byRequest = "by request"

// anyScope stands for a method that every valid key may call.
const anyScope = "any"

// scopes says what each method needs. One that is not here needs admin.
var scopes = map[string]string{
	txmeshv1.MeshService_SubmitTransaction_FullMethodName:       byRequest,
	txmeshv1.MeshService_BatchSubmitTransactions_FullMethodName: byRequest,
	txmeshv1.MeshService_CancelTransaction_FullMethodName:       byRequest,
	txmeshv1.MeshService_SpeedUpTransaction_FullMethodName:      byRequest,
	txmeshv1.MeshService_GetTransaction_FullMethodName:          apikey.Read,
	txmeshv1.MeshService_ListTransactions_FullMethodName:        apikey.Read,
	txmeshv1.MeshService_ExportTransactions_FullMethodName:      apikey.Read,
	txmeshv1.MeshService_WatchTransactions_FullMethodName:       apikey.Read,
	txmeshv1.MeshService_GetBalances_FullMethodName:             apikey.Read,
	txmeshv1.RelayerService_GetMessage_FullMethodName:           apikey.Read,
	txmeshv1.RelayerService_ListMessages_FullMethodName:         apikey.Read,

	txmeshv1.InspectService_GetMesh_FullMethodName:              anyScope,
	txmeshv1.InspectService_GetToken_FullMethodName:             apikey.Read,
	txmeshv1.InspectService_DryRunTransaction_FullMethodName:    byRequest,
	txmeshv1.InspectService_BatchGetTransactions_FullMethodName: apikey.Read,
	txmeshv1.BankService_CreateBankAccount_FullMethodName:       byRequest,
	txmeshv1.BankService_GetBankAccount_FullMethodName:          apikey.Read,
	txmeshv1.BankService_ListBankAccounts_FullMethodName:        apikey.Read,
	txmeshv1.BankService_CloseBankAccount_FullMethodName:        byRequest,
	txmeshv1.BankService_ReopenBankAccount_FullMethodName:       byRequest,
	txmeshv1.BankService_DeleteBankAccount_FullMethodName:       byRequest,
	txmeshv1.DepositService_GetDeposit_FullMethodName:           apikey.Read,
	txmeshv1.DepositService_ListDeposits_FullMethodName:         apikey.Read,
	txmeshv1.EventService_FollowEvents_FullMethodName:           apikey.Read,

	txmeshv1.ApprovalService_ListApprovals_FullMethodName:      apikey.Approve,
	txmeshv1.ApprovalService_ApproveTransaction_FullMethodName: apikey.Approve,
	txmeshv1.ApprovalService_RejectTransaction_FullMethodName:  apikey.Approve,

	txmeshv1.ConsoleService_ListExplorers_FullMethodName:      anyScope,
	txmeshv1.ConsoleService_SearchTransactions_FullMethodName: apikey.Read,
	txmeshv1.ConsoleService_GetOverview_FullMethodName:        apikey.Admin,
	txmeshv1.ConsoleService_ListDeadLetters_FullMethodName:    apikey.Admin,
	txmeshv1.ConsoleService_RedriveDeadLetter_FullMethodName:  apikey.Admin,
}

// journaled names the operators' methods as the audit log does.
var journaled = map[string]string{
	txmeshv1.RelayerService_RelayMessage_FullMethodName:   "messages relay",
	txmeshv1.RelayerService_RetryMessage_FullMethodName:   "messages retry",
	txmeshv1.RelayerService_BackfillBlocks_FullMethodName: "relayer backfill",
	txmeshv1.RelayerService_RewindRelayer_FullMethodName:  "relayer rewind",

	txmeshv1.ConsoleService_RedriveDeadLetter_FullMethodName: "dead-letters redrive",
}

// allows holds a method against a key's scopes, as far as that goes without the request.
func allows(key apikey.Key, method string) error {
	switch scope := cmp.Or(scopes[method], apikey.Admin); scope {
	case anyScope:
		return nil
	case byRequest:
		return key.AllowsSomeRequest()
	default:
		return key.Allows(scope)
	}
}

// journal writes an operator's call in the audit log.
func (a *api) journal(ctx context.Context, method string, request any) error {
	action := journaled[method]
	if action == "" {
		return nil
	}
	fields, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(request.(proto.Message))
	return a.Flow.Journal(ctx, a.Flow.Now(), keyOf(ctx).String(), action, fmt.Sprintf("%.500s", fields))
}
