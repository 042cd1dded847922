import { isDeepStrictEqual } from "node:util";
import { type Connection, parse } from "./connection.js";
import { FailedError, NoAnswer, RefusedError, TxmeshError, UnreachableError, WaitError } from "./errors.js";
import type { Gateways } from "./failover.js";
import { path } from "./paths.js";
import { fromStatus, type Status } from "./status.js";
import { Deadline, sleep } from "./time.js";
import type { CallOptions, State, Transaction } from "./types.js";

export interface WaitOptions extends CallOptions {
  /** Is called with each revision that is seen, the first and the last too. What it throws ends the waiting. */
  onChange?: (transaction: Transaction) => unknown;
}

const terminal: State[] = ["STATE_SUCCEEDED", "STATE_FAILED", "STATE_CANCELLED", "STATE_EXPIRED"];

/** Reports whether a transaction is in a state that never changes. */
export function ended(transaction: Transaction): boolean {
  return terminal.includes(transaction.state);
}

/** Follows a transaction to its end. With a request, it submits that again if the mesh has lost the transaction. */
export async function wait(
  gateways: Gateways,
  first: Transaction,
  request: Transaction["request"],
  { signal, onChange }: WaitOptions,
): Promise<Transaction> {
  if (!first?.id) throw new TypeError("the transaction to wait for has no id");
  const waiter = new Waiter(gateways, first, request, signal);
  await onChange?.(first);
  for await (const transaction of waiter.revisions()) await onChange?.(transaction);
  if (waiter.last.state !== "STATE_SUCCEEDED") throw new FailedError(waiter.last);
  return waiter.last;
}

class Waiter {
  /** The request as JSON, unless it must not be submitted again. */
  private request: string | undefined;
  private seenAt = performance.now();
  /** Counts the polls since the last progress. */
  private polls = 0;
  /** The mesh has shown the transaction during this stay. */
  private heard = false;

  constructor(
    private readonly gateways: Gateways,
    public last: Transaction,
    request: Transaction["request"],
    private readonly signal: AbortSignal | undefined,
  ) {
    // Another client's request would be a second payment, since idempotency keys belong to a client.
    this.request = request && !last.cancel_requested && !last.client ? JSON.stringify(request) : undefined;
  }

  async *revisions(): AsyncGenerator<Transaction> {
    const { failoverAfterMs } = this.gateways.settings;
    while (!ended(this.last)) {
      const connection = this.gateways.current;
      try {
        yield* this.stay();
      } catch (error) {
        // It is wrapped, so that no caller takes it for a refusal of the request.
        throw new WaitError(this.last, error);
      }
      if (ended(this.last)) return;
      if (this.signal?.aborted) throw new WaitError(this.last, this.signal.reason);
      // It may wait for days, in any region. The next stay shows whether this one still answers.
      if (this.heard && this.last.state === "STATE_WAITING") continue;
      // A timer can fire a little early by this clock.
      if (performance.now() - this.seenAt >= failoverAfterMs * 0.9) {
        this.gateways.leave(connection, `transaction ${this.last.id} made no progress for ${failoverAfterMs} ms`);
      }
    }
  }

  /** Follows the transaction until it ends, or makes no progress for too long. */
  private async *stay(): AsyncGenerator<Transaction> {
    const { failoverAfterMs } = this.gateways.settings;
    const stall = new Deadline(failoverAfterMs, this.signal);
    let stallsAt = performance.now() + failoverAfterMs;
    this.heard = false;
    try {
      for await (const transaction of this.sightings(stall.signal)) {
        this.heard = true;
        if (isDeepStrictEqual(transaction, this.last)) continue;
        // The reason for a wait changes with the chain, and is no progress.
        const progressed = transaction.state !== this.last.state || transaction.updated_at !== this.last.updated_at;
        const leftMs = progressed ? failoverAfterMs : Math.max(0, stallsAt - performance.now());
        this.last = transaction;
        if (progressed) this.polls = 0;
        if (transaction.cancel_requested) this.request = undefined;
        stall.suspend();
        yield transaction;
        if (ended(transaction)) return;
        if (progressed) this.seenAt = performance.now();
        stallsAt = performance.now() + leftMs;
        stall.reset(leftMs);
      }
    } finally {
      stall.close();
    }
  }

  /** Streams, and polls while it cannot. */
  private async *sightings(stall: AbortSignal): AsyncGenerator<Transaction> {
    const { pollsMs } = this.gateways.settings;
    while (!stall.aborted) {
      const connection = this.gateways.current;
      const broken = yield* this.stream(connection, stall);
      if (stall.aborted) return;
      // A refusal is looked into at once, but only the first, so that the loop cannot spin.
      if (broken instanceof NoAnswer || this.polls > 0) {
        if (this.polls === 0) this.gateways.notify("polling", connection, connection, broken.message);
        // A stall cuts the pause short, and must not cost the poll.
        await sleep(pollsMs[Math.min(this.polls, pollsMs.length - 1)] ?? 0, stall);
      }
      this.polls++;
      yield* this.poll();
    }
  }

  /** Returns why the stream ended. */
  private async *stream(connection: Connection, stall: AbortSignal): AsyncGenerator<Transaction, Error> {
    try {
      for await (const line of connection.lines(path`/v1/transactions/${this.last.id}:watch`, stall)) {
        if (line === "") continue;
        const { result, error } = parse<{ result?: Transaction; error?: Status }>(line);
        if (error) return fromStatus(error);
        if (result) yield result;
      }
      return new NoAnswer("the stream ended");
    } catch (error) {
      if (error instanceof NoAnswer || error instanceof TxmeshError) return error;
      throw error;
    }
  }

  /** Asks each gateway once. It throws only on an answer that waiting cannot change. */
  private async *poll(): AsyncGenerator<Transaction> {
    const call = { path: path`/v1/transactions/${this.last.id}` };
    try {
      yield await this.gateways
        .json<Transaction>(call, { patienceMs: 0, signal: this.signal })
        .catch((error) => this.resubmit(error));
    } catch (error) {
      if (!(error instanceof UnreachableError)) throw error;
    }
  }

  private async resubmit(error: unknown): Promise<Transaction> {
    const lost = error instanceof RefusedError && error.code === "NOT_FOUND";
    if (!lost || !this.request) throw error;
    const call = { path: "/v1/transactions", body: this.request };
    const transaction = await this.gateways.json<Transaction>(call, { writes: true, signal: this.signal });
    const { current } = this.gateways;
    this.gateways.notify("resubmitted", current, current, `the mesh did not have transaction ${this.last.id}`);
    return transaction;
  }
}
