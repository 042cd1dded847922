import { parse } from "./connection.js";
import { NoAnswer } from "./errors.js";
import type { Gateways } from "./failover.js";
import { query } from "./paths.js";
import { backoffMs, Deadline, sleep } from "./time.js";
import type { CallOptions, TransactionEvent } from "./types.js";

export interface EventOptions extends CallOptions {
  /** One that was given, or "start" for the oldest event that is kept. Left out, from the first connection on. */
  cursor?: string | undefined;
}

/** A place in the stream of events. Store its cursor in the same commit as the work that its event causes. */
export interface Position {
  cursor: string;
  /** Unset at the start of a connection, and while the stream is quiet. Store those cursors too. */
  event?: TransactionEvent | undefined;
}

/** A quiet stream renews its cursor every 15 seconds, so less would give up on a healthy one. */
const minSilenceMs = 20_000;

export async function* follow(gateways: Gateways, { cursor, signal }: EventOptions): AsyncGenerator<Position> {
  const { callTimeoutMs, failoverAfterMs } = gateways.settings;
  let connection = gateways.current;
  let failures = 0;
  while (!signal?.aborted) {
    const silence = new Deadline(callTimeoutMs, signal);
    let broken = new NoAnswer("the stream ended");
    try {
      for await (const position of positions(connection.lines(`/v1/events${query({ cursor })}`, silence.signal))) {
        if (signal?.aborted) return;
        cursor = position.cursor;
        failures = 0;
        // The time that the caller takes is not the gateway's silence.
        silence.suspend();
        yield position;
        silence.reset(Math.max(failoverAfterMs, minSilenceMs));
      }
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      broken = error;
    } finally {
      silence.close();
    }
    if (signal?.aborted) return;
    const next = gateways.from(connection)[1] ?? connection;
    gateways.notify("reconnecting", connection, next, broken.message);
    connection = next;
    await sleep(Math.max(broken.throttleMs, backoffMs(failures++)), signal);
  }
}

/** Reads server-sent events. One counts only once its closing blank line has come. */
async function* positions(lines: AsyncIterable<string>): AsyncGenerator<Position> {
  let cursor = "";
  let data = "";
  for await (const line of lines) {
    if (line.startsWith("id:")) cursor = line.slice("id:".length).trim();
    if (line.startsWith("data:")) data += line.slice("data:".length);
    if (line !== "") continue;
    if (cursor) yield { cursor, event: data ? parse<TransactionEvent>(data) : undefined };
    cursor = "";
    data = "";
  }
}
