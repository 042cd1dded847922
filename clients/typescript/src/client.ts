import { type BatchResult, submitBatch } from "./batch.js";
import { type Config, type Gateway, settle } from "./config.js";
import { type EventOptions, follow, type Position } from "./events.js";
import { Gateways } from "./failover.js";
import { path, query } from "./paths.js";
import type {
  CallOptions,
  Deposit,
  DepositFilter,
  Draft,
  ExportFilter,
  Schemas,
  Transaction,
  TransactionFilter,
  TransactionRequest,
} from "./types.js";
import { type WaitOptions, wait } from "./wait.js";

/** Repeats a call on another gateway when one does not answer. Share one client; it needs no closing. */
export class Client {
  readonly #gateways: Gateways;

  private constructor(gateways: Gateways) {
    this.#gateways = gateways;
  }

  /**
   * Asks every gateway for its mesh. It throws a MixedMeshesError if they differ, and an UnreachableError if none
   * answers. One that is down now is asked before its first use.
   */
  static async connect(config: Config, options: CallOptions = {}): Promise<Client> {
    return new Client(await Gateways.meet(settle(config), options.signal));
  }

  /** The mesh's id and chains, and the key's client and scopes, as `connect` found them. */
  get mesh(): Schemas["Mesh"] {
    return this.#gateways.mesh;
  }

  /** The gateway that the next call goes to first. */
  get gateway(): Gateway {
    return this.#gateways.current.gateway;
  }

  /** Returns once the request is stored. It is safe to repeat: the same request returns the same transaction. */
  async submit(request: TransactionRequest, options?: CallOptions): Promise<Transaction> {
    return this.#write("/v1/transactions", request, options);
  }

  /** Returns a result for each request, in order. A batch that is too large is sent in parts. */
  async submitBatch(requests: TransactionRequest[], options?: CallOptions): Promise<BatchResult[]> {
    const texts = Array.from(requests, (request) => JSON.stringify(request ?? {}));
    return submitBatch(this.#gateways, texts, options?.signal);
  }

  /**
   * Follows a transaction that `submit` returned until it has succeeded, and throws a FailedError at any other end.
   * It outlasts any outage, so only the signal bounds it. If the mesh does not have the transaction, as after a
   * restore, it submits the same request again, unless it has seen a cancellation or it is another client's.
   */
  async wait(transaction: Transaction, options: WaitOptions = {}): Promise<Transaction> {
    return wait(this.#gateways, transaction, transaction?.request, options);
  }

  /** Is `wait` for an onlooker: it submits nothing, and fails if the mesh does not have the transaction. */
  async watch(id: string, options: WaitOptions = {}): Promise<Transaction> {
    return wait(this.#gateways, await this.get(id, options), undefined, options);
  }

  /**
   * Yields the client's events once each and in order. When a stream breaks, it goes on from its cursor at the next
   * gateway. It ends when the signal aborts, and throws a RefusedError for a cursor that is too old.
   */
  events(options: EventOptions = {}): AsyncGenerator<Position> {
    return follow(this.#gateways, options);
  }

  /** Checks and simulates a request, and quotes its fee. A revert is no error, but the quote's `failure`. */
  async dryRun(request: Draft, options?: CallOptions): Promise<Schemas["Quote"]> {
    return this.#read("/v1/transactions:dry-run", options, request);
  }

  /** Ends an unsigned transaction, and races a signed one with a cancellation. That one may still succeed. */
  async cancel(id: string, options?: CallOptions): Promise<Transaction> {
    return this.#write(path`/v1/transactions/${id}:cancel`, {}, options);
  }

  /** Prices a transaction as fast, and replaces it if it is pending. */
  async speedUp(id: string, options?: CallOptions): Promise<Transaction> {
    return this.#write(path`/v1/transactions/${id}:speed-up`, {}, options);
  }

  async get(id: string, options?: CallOptions): Promise<Transaction> {
    return this.#read(path`/v1/transactions/${id}`, options);
  }

  /** Finds a transaction by its idempotency key. */
  async lookup(key: string, options?: CallOptions): Promise<Transaction> {
    return this.#read(`/v1/transactions:lookup${query({ idempotency_key: key })}`, options);
  }

  /** Finds up to 1,000 by their idempotency keys, without their requests, histories, attempts and events. */
  async batchGet(keys: string[], options?: CallOptions): Promise<Map<string, Transaction>> {
    type Answer = Schemas["BatchGetTransactionsResponse"];
    const answer = await this.#read<Answer>("/v1/transactions:batch-get", options, { idempotency_keys: keys });
    return new Map(Object.entries(answer.transactions));
  }

  /** Yields the transactions that match, newest first, over all pages. */
  async *list(filter: TransactionFilter = {}, options?: CallOptions): AsyncGenerator<Transaction> {
    const pages = this.#pages<Schemas["ListTransactionsResponse"]>("/v1/transactions", filter, options);
    for await (const page of pages) yield* page.transactions;
  }

  /** Counts and sums the transactions that match. */
  async totals(filter: TransactionFilter = {}, options?: CallOptions): Promise<Schemas["Totals"]> {
    const route = `/v1/transactions${query({ ...filter, page_size: 1, totals: true })}`;
    return (await this.#read<{ totals: Schemas["Totals"] }>(route, options)).totals;
  }

  /** Yields an export's text, in parts of whole lines. After an error, what has come is incomplete. */
  async *export(filter: ExportFilter, options?: CallOptions): AsyncGenerator<string> {
    const parts = this.#pages<Schemas["ExportTransactionsResponse"]>("/v1/transactions:export", filter, options);
    for await (const part of parts) yield part.text;
  }

  /** Reads an account's coins and tokens at the head, or at a block's number or hash. */
  async balances(
    chain: string,
    address: string,
    options?: CallOptions & { block?: string },
  ): Promise<Schemas["Balances"]> {
    const route = path`/v1/chains/${chain}/accounts/${address}/balances`;
    return this.#read(route + query({ block: options?.block }), options);
  }

  /** Returns a configured token's address and decimals. */
  async token(chain: string, name: string, options?: CallOptions): Promise<Schemas["Token"]> {
    return this.#read(path`/v1/chains/${chain}/tokens/${name}`, options);
  }

  /** Lists the signing keys of a chain, or of all, with their nonces in flight. It needs the scope admin. */
  async lanes(chain?: string, options?: CallOptions): Promise<Schemas["Lane"][]> {
    return (await this.#read<Schemas["ListLanesResponse"]>(`/v1/lanes${query({ chain })}`, options)).lanes;
  }

  /** Returns one deposit, with what is left of it. */
  async deposit(id: string, options?: CallOptions): Promise<Deposit> {
    return this.#read(path`/v1/deposits/${id}`, options);
  }

  /** Yields the deposits that match, the last that was found first. */
  async *deposits(filter: DepositFilter = {}, options?: CallOptions): AsyncGenerator<Deposit> {
    const pages = this.#pages<Schemas["ListDepositsResponse"]>("/v1/deposits", filter, options);
    for await (const page of pages) yield* page.deposits;
  }

  /** Yields every client's transactions that wait for approval, oldest first. It needs the scope approve. */
  async *approvals(options?: CallOptions): AsyncGenerator<Schemas["PendingApproval"]> {
    const pages = this.#pages<Schemas["ListApprovalsResponse"]>("/v1/approvals", {}, options);
    for await (const page of pages) yield* page.approvals;
  }

  /** Adds this client to the approvers of another's transaction. A repeat changes nothing. */
  async approve(
    id: string,
    vote: Schemas["ApprovalServiceApproveTransactionBody"] = {},
    options?: CallOptions,
  ): Promise<Transaction> {
    return this.#write(path`/v1/transactions/${id}:approve`, vote, options);
  }

  /** Ends another client's transaction that waits for approval. */
  async reject(
    id: string,
    vote: Schemas["ApprovalServiceRejectTransactionBody"] = {},
    options?: CallOptions,
  ): Promise<Transaction> {
    return this.#write(path`/v1/transactions/${id}:reject`, vote, options);
  }

  #read<Answer>(path: string, options?: CallOptions, body?: object): Promise<Answer> {
    return this.#gateways.json({ path, body: body && JSON.stringify(body) }, { signal: options?.signal });
  }

  #write(path: string, body: object, options?: CallOptions): Promise<Transaction> {
    return this.#gateways.json({ path, body: JSON.stringify(body ?? {}) }, { writes: true, signal: options?.signal });
  }

  async *#pages<Page extends { next_page_token: string }>(route: string, filter: object, options?: CallOptions) {
    let page_token: string | undefined;
    do {
      const page: Page = await this.#read(route + query({ ...filter, page_token }), options);
      yield page;
      page_token = page.next_page_token;
    } while (page_token);
  }
}
