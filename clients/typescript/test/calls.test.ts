import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client, MixedMeshesError, UnreachableError } from "../src/index.js";
import { backoffMs } from "../src/time.js";
import * as fake from "./fake.js";

const { answer, connect, gateway, hangUp, inTurn, payment, refuse } = fake;
const queued = fake.transaction("STATE_QUEUED");

test("every retry sends the same bytes, even if the caller changes its request", async (t) => {
  const request = structuredClone(payment);
  const lost = await gateway(t, (response) => {
    request.idempotency_key = "another";
    response.destroy();
  });
  const [silent, good] = [await gateway(t, fake.mute), await gateway(t, answer(queued))];
  const { client, notices } = await connect([lost, silent, good], { callTimeoutMs: 1000 });
  assert.deepEqual(await client.submit(request), queued);
  const bodies = [lost, silent, good].flatMap(({ seen }) => seen.map(({ body }) => body));
  assert.deepEqual(bodies, Array(3).fill(JSON.stringify(payment)));
  assert.deepEqual(notices, ["failed-over"]);
  assert.equal(client.gateway.url, good.url);
});

test("the pause doubles from 100 ms to 2 s", () => {
  assert.deepEqual([0, 1, 4, 5, 5000].map(backoffMs), [100, 200, 1600, 2000, 2000]);
});

test("a refusal has its code and field, and is not repeated", async (t) => {
  const only = await gateway(t, refuse(400, 3, "issue.amount"));
  const { client } = await connect([only]);
  const refusal = { name: "RefusedError", code: "INVALID_ARGUMENT", field: "issue.amount" };
  await assert.rejects(client.submit(payment), refusal);
  assert.equal(only.seen.length, 1);
});

test("after a lost answer, only a refusal of the request itself is called one", async (t) => {
  for (const [rule, name] of [
    [refuse(401, 16), "UnreachableError"],
    [refuse(403, 7), "UnreachableError"],
    [refuse(400, 9, "txmesh-mesh-id"), "UnreachableError"],
    [refuse(409, 6), "RefusedError"],
  ] as const) {
    const { client } = await connect([await gateway(t, hangUp), await gateway(t, rule)]);
    await assert.rejects(client.submit(payment), { name });
  }
});

test("what a proxy answers is no answer", async (t) => {
  const page = (httpStatus: number): fake.Rule => {
    return (response) => response.writeHead(httpStatus, { location: "/v1/mesh" }).end("<html>");
  };
  for (const rule of [page(200), page(302), page(404), page(502), refuse(408, 3), refuse(503, 14)]) {
    const { client } = await connect([await gateway(t, rule)], { patienceMs: 0 });
    await assert.rejects(client.submit(payment), UnreachableError);
  }
});

test("a pause that the mesh asks for is kept, and uses no patience", async (t) => {
  const only = await gateway(t, inTurn(answer(fake.throttled, 429), answer(queued)));
  const { client, notices } = await connect([only], { patienceMs: 0 });
  const start = performance.now();
  await client.submit(payment);
  assert.ok(performance.now() - start >= 145);
  assert.deepEqual(notices, ["throttled"]);
});

test("an aborted submit may be stored", async (t) => {
  const stop = new AbortController();
  const { client } = await connect([await gateway(t, () => stop.abort())]);
  await assert.rejects(client.submit(payment, { signal: stop.signal }), UnreachableError);
});

test("meshes are not mixed, at the start or later", async (t) => {
  const [ours, other] = [await gateway(t, answer(queued)), await gateway(t, answer(queued))];
  const { client } = await connect([other]);
  other.mesh = "theirs";
  await assert.rejects(client.submit(payment), MixedMeshesError);
  await assert.rejects(connect([ours, other]), MixedMeshesError);
});

test("another mesh is known by its header, though it refuses the key", async (t) => {
  const [ours, other] = [await gateway(t, answer(queued)), await gateway(t, answer(queued))];
  const refusal = () => Response.json(fake.status(16), { status: 401, headers: { "txmesh-mesh-id": "theirs" } });
  const through: typeof fetch = async (url, init) =>
    `${url}`.startsWith(`${other.url}/`) ? refusal() : fetch(url, init);
  await assert.rejects(connect([ours, other], { fetch: through }), MixedMeshesError);
});

test("a batch sends again only what has no result", async (t) => {
  const first = [{ transaction: queued }, { error: fake.throttled }, { error: fake.status(3, "chain") }];
  const only = await gateway(t, inTurn(answer({ results: first }), answer({ results: [{ transaction: queued }] })));
  const { client } = await connect([only]);
  const requests = ["a", "b", "c"].map((idempotency_key) => ({ ...payment, idempotency_key }));
  const results = await client.submitBatch(requests);
  const outcomes = results.map(({ transaction, error }) => transaction?.id ?? error?.name);
  assert.deepEqual(outcomes, ["t1", "t1", "RefusedError"]);
  assert.deepEqual(JSON.parse(only.seen[1]?.body ?? "").transactions, [requests[1]]);
});

test("a batch that is too large goes in parts, and keeps its order", async (t) => {
  const only = await gateway(t, (response, request) => {
    const keys: string[] = JSON.parse(request.body).transactions.map((each: typeof payment) => each.idempotency_key);
    if (keys.length > 2 || keys.includes("huge")) return response.writeHead(413).end("<html>");
    return answer({ results: keys.map((id) => ({ transaction: { id } })) })(response, request);
  });
  const { client } = await connect([only]);
  const requests = ["a", "b", "c", "huge", "e"].map((idempotency_key) => ({ ...payment, idempotency_key }));
  const outcomes = (await client.submitBatch(requests)).map(({ transaction, error }) => transaction?.id ?? error?.name);
  assert.deepEqual(outcomes, ["a", "b", "c", "RefusedError", "e"]);
});

test("a list goes on past an empty page", async (t) => {
  const pages = [answer({ transactions: [], next_page_token: "n" }), answer({ transactions: [queued] })];
  const only = await gateway(t, inTurn(...pages));
  const { client } = await connect([only]);
  assert.deepEqual(await fake.collect(client.list({ metadata: { order: "a&b" } })), [queued]);
  assert.equal(only.seen[1]?.path, "/v1/transactions?metadata.order=a%26b&page_token=n");
});

test("mistakes are refused before anything is sent, and show no secret", async (t) => {
  const only = await gateway(t, answer(queued));
  const { client } = await connect([only], { gateways: [` ${only.url}/ `], apiKey: "secret-key\n" });
  assert.doesNotMatch(inspect(client, { depth: null }), /secret/);
  for (const id of ["", ".."]) await assert.rejects(client.cancel(id), TypeError);
  // @ts-expect-error An amount is a string. A bigint is likely to be in base units.
  await assert.rejects(client.submit({ ...payment, issue: { ...payment.issue, amount: 12n } }), TypeError);
  for (const config of [
    { gateways: [] },
    { gateways: ["127.0.0.1:1"] },
    { gateways: [`${only.url}/secret`] },
    { gateways: [only.url.replace("//", "//user:secret@")] },
    { apiKey: "secret\nkey" },
    { pollsMs: [0] },
    { callTimeoutMs: Number.POSITIVE_INFINITY },
    { patienceMs: Number.NaN },
  ]) {
    const connecting = Client.connect({ gateways: [only.url], apiKey: "secret", ...config });
    await assert.rejects(connecting, (error) => error instanceof TypeError && !error.message.includes("secret"));
  }
  assert.deepEqual(only.seen, []);
});

// The compiler runs these.
export function misuse(client: Client): void {
  // @ts-expect-error A payment needs an idempotency key.
  client.submit({ chain: "alpha", issue: payment.issue });
  // @ts-expect-error A request has one action.
  client.submit({ ...payment, transfer: payment.issue });
  client.submit({ chain: "alpha", raw: { data: "0x" } });
}
