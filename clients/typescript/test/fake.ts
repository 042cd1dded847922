// Scripted gateways on loopback, for the faults that a real one cannot be made to show on cue.

import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { Client, type Config, type Notice, type State, type Transaction } from "../src/index.js";

export interface Seen {
  method: string;
  path: string;
  body: string;
}

export type Rule = (response: ServerResponse, request: Seen) => unknown;

export interface Fake {
  url: string;
  mesh: string;
  rule: Rule;
  /** Every call but those for the mesh. */
  seen: Seen[];
}

export async function gateway(t: TestContext, rule: Rule): Promise<Fake> {
  const fake: Fake = { url: "", mesh: "ours", rule, seen: [] };
  const server = createServer(async (request, response) => {
    const seen = { method: request.method ?? "", path: request.url ?? "", body: await text(request) };
    if (seen.path === "/v1/mesh") return answer({ id: fake.mesh })(response, seen);
    if (request.headers["txmesh-mesh-id"] !== fake.mesh) return refuse(400, 9, "txmesh-mesh-id")(response, seen);
    fake.seen.push(seen);
    return fake.rule(response, seen);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  fake.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return fake;
}

/** Returns a client of some gateways, and the kinds of the notices that it gives. */
export async function connect(fakes: Fake[], config: Partial<Config> = {}) {
  const notices: Notice["kind"][] = [];
  const gateways = fakes.map((fake) => fake.url);
  const notify = ({ kind }: Notice) => notices.push(kind);
  const client = await Client.connect({ gateways, apiKey: "secret-key", pollsMs: [5], notify, ...config });
  return { client, notices };
}

export function answer(body: unknown, httpStatus = 200): Rule {
  return (response) => response.writeHead(httpStatus).end(`${JSON.stringify(body)}\n`);
}

export function status(code: number, field = "") {
  return { code, message: `${field}: no`, details: [{ field_violations: [{ field }] }] };
}

export function refuse(httpStatus: number, code: number, field = ""): Rule {
  return answer(status(code, field), httpStatus);
}

export const throttled = { code: 8, message: "too fast", details: [{ retry_delay: "0.150s" }] };
export const hangUp: Rule = (response) => response.destroy();
export const mute: Rule = () => {};

/** Uses each rule once, and then the last. */
export function inTurn(...rules: Rule[]): Rule {
  let calls = 0;
  return (response, request) => rules[Math.min(calls++, rules.length - 1)]?.(response, request);
}

export const payment = {
  chain: "alpha",
  idempotency_key: "invoice-1",
  issue: { token: "DEMO", to: "0x3333333333333333333333333333333333333333", amount: "12.50" },
};

export function transaction(state: State, more: Partial<Transaction> = {}): Transaction {
  return { id: "t1", state, request: payment, ...more } as Transaction;
}

export async function collect<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}
