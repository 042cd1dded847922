// Names for the generated types. Amounts and 64-bit numbers are strings.

import type { components, operations } from "./schema.js";

/** Every message of the API, by its name. */
export type Schemas = components["schemas"];

export type Transaction = Schemas["Transaction"];
export type TransactionEvent = Schemas["TransactionEvent"];
export type Certificate = Schemas["Certificate"];
export type Deposit = Schemas["Deposit"];
export type State = Schemas["State"];

type With<T, Needed extends keyof T> = T & Required<Pick<T, Needed>>;

/** One member of T, and none of the others. */
type OneOf<T> = { [K in keyof T]: Pick<T, K> & { [Other in Exclude<keyof T, K>]?: never } }[keyof T];

interface Steps {
  issue: With<Schemas["Issue"], "token" | "to" | "amount">;
  redeem: With<Schemas["Redeem"], "token" | "amount">;
  transfer: With<Schemas["Transfer"], "token" | "to" | "amount">;
  call: Schemas["Call"];
}

interface Actions extends Steps {
  sequence: { steps: OneOf<Steps>[] };
  raw: With<Schemas["Raw"], "data">;
}

/** A request that needs no idempotency key yet. */
export type Draft = With<Omit<Schemas["SubmitTransactionRequest"], keyof Actions>, "chain"> & OneOf<Actions>;

/**
 * One thing to do on one chain. Derive `idempotency_key` from what is being paid, such as an invoice's number, so
 * that it is the same after a crash. Only `raw` needs none.
 */
export type TransactionRequest = Draft & ({ idempotency_key: string } | Pick<Actions, "raw">);

type Filter<Name extends keyof operations> = Omit<NonNullable<operations[Name]["parameters"]["query"]>, "page_token">;

export type TransactionFilter = Omit<Filter<"MeshService_ListTransactions">, "totals" | "metadata"> & {
  /** Each must match exactly. */
  metadata?: Record<string, string>;
};
export type ExportFilter = Filter<"MeshService_ExportTransactions">;
export type DepositFilter = Filter<"DepositService_ListDeposits">;

export interface CallOptions {
  /** Stops the call. A transaction that is stored goes on. */
  signal?: AbortSignal | undefined;
}
