// Holds the client's methods and types against a real gateway, after the guide's payment has succeeded.

import assert from "node:assert/strict";
import { Client, type Transaction } from "@txmesh/client";

const { TXMESH_URL: url = "", TXMESH_API_KEY: apiKey = "", APPROVER_KEY: approverKey = "" } = process.env;
const notices: string[] = [];
const client = await Client.connect({ gateways: [url], apiKey, notify: ({ kind }) => notices.push(kind) });
const to = "0x8888888888888888888888888888888888888888";
const issue = (idempotency_key: string, amount: string) => ({
  chain: "alpha",
  idempotency_key,
  issue: { token: "DEMO", to, amount },
  metadata: { order: "a&b é" },
});

async function collect<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}

// Refusals.
await assert.rejects(Client.connect({ gateways: [url], apiKey: "wrong" }), { code: "UNAUTHENTICATED" });
assert.equal((await fetch(`${url}/v1/mesh`)).headers.get("txmesh-mesh-id"), client.mesh.id);
await assert.rejects(client.submit(issue("bad", "1.2345678")), { code: "INVALID_ARGUMENT", field: "issue.amount" });
await assert.rejects(client.submit(issue("invoice-1042", "1")), { code: "ALREADY_EXISTS" });
await assert.rejects(client.submit(issue("x".repeat(5 << 20), "1")), { code: "RESOURCE_EXHAUSTED" });
await assert.rejects(client.lookup("never used"), { code: "NOT_FOUND" });
await assert.rejects(client.deposit("0".repeat(32)), { name: "RefusedError" });
await assert.rejects(collect(client.events({ cursor: "nonsense" })), { field: "cursor" });

// A batch. The large amounts wait for approval.
assert.match((await client.dryRun(issue("", "1"))).expected_fee, /^[1-9]\d*$/);
const amounts = ["0.000001", "0", "101", "102", "103"];
const results = await client.submitBatch(amounts.map((amount, index) => issue(`tour ${index}`, amount)));
const [small, , approved, rejected, cancelled] = results.map(({ transaction }) => transaction as Transaction);
assert.equal(results[1].error?.name, "RefusedError");
const approver = await Client.connect({ gateways: [url], apiKey: approverKey });
assert.equal((await collect(approver.approvals())).length, 3);
await client.speedUp(approved.id);
await approver.approve(approved.id, { digest: approved.approval?.digest });
await approver.reject(rejected.id, { reason: "too much" });
await client.cancel(cancelled.id);
await assert.rejects(client.wait(rejected), { name: "FailedError", reason: "REJECTED" });
await assert.rejects(client.wait(cancelled), { name: "FailedError", reason: "CANCELLED" });
await client.watch(approved.id);

// To the waiter, an id that the mesh lacks is a restore. The request that it submits again must mean the same.
const paid = await client.wait({ ...small, state: "STATE_QUEUED", id: "0".repeat(small.id.length) });
assert.equal(paid.id, small.id);
assert.ok(notices.includes("resubmitted"));

// Reads.
const filter = { metadata: { order: "a&b é" } };
assert.equal((await collect(client.list({ ...filter, page_size: 1 }))).length, 4);
assert.equal((await client.totals(filter)).count, "4");
assert.equal((await client.batchGet(["tour 0", "tour 1"])).size, 1);
assert.equal((await client.balances("alpha", to)).tokens.DEMO, "101.000001");
assert.equal((await client.token("alpha", "DEMO")).decimals, 6);
assert.ok((await client.lanes("alpha")).length > 0);
assert.deepEqual(await collect(client.deposits({ to })), []);
const period = { since: "2020-01-01", before: "2100-01-01", metadata_columns: ["order"] };
assert.match((await collect(client.export(period))).join(""), /metadata\.order/);

// What OpenAPI 3 requires is there, and what is there is described.
type Schema = { required?: string[]; properties: object };
const description = (await (await fetch(`${url}/openapi3.json`)).json()) as {
  components: { schemas: Record<string, Schema> };
};
const samples = {
  Transaction: paid,
  Attempt: paid.attempts[0],
  Certificate: paid.certificate,
  Failure: (await client.get(rejected.id)).failure,
  Mesh: client.mesh,
};
for (const [name, sample = {}] of Object.entries(samples)) {
  const { required = [], properties } = description.components.schemas[name];
  assert.ok(required.length > 0, name);
  for (const field of required) assert.ok(field in sample, `${name} lacks ${field}`);
  for (const field of Object.keys(sample)) assert.ok(field in properties, `${name}.${field} is not described`);
}
