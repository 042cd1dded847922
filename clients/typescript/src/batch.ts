import type { Connection } from "./connection.js";
import { NoAnswer, RefusedError, TxmeshError } from "./errors.js";
import { type Gateways, verdict } from "./failover.js";
import { fromStatus } from "./status.js";
import type { Schemas, Transaction } from "./types.js";

/** What `submit` would have returned, or thrown, for one request of a batch. */
export type BatchResult =
  { transaction: Transaction; error?: undefined } | { transaction?: undefined; error: TxmeshError };

interface Item {
  json: string;
  result?: BatchResult;
}

/** Takes each request as JSON. */
export async function submitBatch(
  gateways: Gateways,
  requests: string[],
  signal?: AbortSignal,
): Promise<BatchResult[]> {
  const items = requests.map((json): Item => ({ json }));
  if (items.length > 0) await submitItems(gateways, items, signal);
  return items.flatMap((item) => item.result ?? []);
}

/** Gives every item a result. Only those without one are sent again. */
async function submitItems(gateways: Gateways, items: Item[], signal?: AbortSignal): Promise<void> {
  const unanswered = () => items.filter((item) => !item.result);
  let unsure = false;
  const send = async (connection: Connection, signal: AbortSignal) => {
    try {
      await sendOnce(connection, unanswered(), unsure, signal);
    } catch (error) {
      unsure ||= error instanceof NoAnswer && error.throttleMs === 0;
      throw error;
    }
  };
  try {
    await gateways.call(send, { writes: true, signal });
  } catch (error) {
    if (!(error instanceof TxmeshError)) throw error;
    const open = unanswered();
    if (error instanceof RefusedError && error.code === "RESOURCE_EXHAUSTED" && open.length > 1) {
      const half = Math.ceil(open.length / 2);
      await submitItems(gateways, open.slice(0, half), signal);
      await submitItems(gateways, open.slice(half), signal);
      return;
    }
    for (const item of open) item.result = { error };
  }
}

/** Throws unless every item has its result. */
async function sendOnce(connection: Connection, items: Item[], unsure: boolean, signal: AbortSignal): Promise<void> {
  const body = `{"transactions":[${items.map((item) => item.json).join(",")}]}`;
  const call = { path: "/v1/transactions:batch", body };
  const { results } = await connection.json<Schemas["BatchSubmitTransactionsResponse"]>(call, signal);
  if (results?.length !== items.length) throw new NoAnswer(`${results?.length} results for ${items.length} requests`);

  const again: NoAnswer[] = [];
  for (const [index, item] of items.entries()) {
    const { transaction, error: status } = results[index] ?? {};
    if (transaction) {
      item.result = { transaction };
      continue;
    }
    const error = status ? fromStatus(status) : new NoAnswer("a result is empty");
    if (error instanceof NoAnswer) again.push(error);
    else item.result = { error: verdict(error, unsure) };
  }
  // One that may be stored outweighs one that was only put off.
  if (again.length > 0) throw again.find((error) => error.throttleMs === 0) ?? again[0];
}
