import assert from "node:assert/strict";
import { test } from "node:test";
import { FailedError, type Transaction, WaitError } from "../src/index.js";
import * as fake from "./fake.js";

const { answer, connect, gateway, hangUp, inTurn, refuse, transaction } = fake;
const queued = transaction("STATE_QUEUED");
const succeeded = transaction("STATE_SUCCEEDED");
const notFound = refuse(404, 5);

function stream(...revisions: Transaction[]): fake.Rule {
  return (response) => response.write(revisions.map((result) => `${JSON.stringify({ result })}\n`).join(""));
}

function routes(rules: { watch: fake.Rule; get?: fake.Rule; submit?: fake.Rule }): fake.Rule {
  return (response, request) => {
    const unary = request.method === "POST" ? rules.submit : rules.get;
    return (request.path.endsWith(":watch") ? rules.watch : unary)?.(response, request);
  };
}

test("each revision is reported once", async (t) => {
  const { client } = await connect([await gateway(t, stream(queued, transaction("STATE_MINED"), succeeded))]);
  const states: string[] = [];
  assert.deepEqual(await client.wait(queued, { onChange: ({ state }) => states.push(state) }), succeeded);
  assert.deepEqual(states, ["STATE_QUEUED", "STATE_MINED", "STATE_SUCCEEDED"]);
});

test("another end is a FailedError", async (t) => {
  const failure = { reason: "REVERTED", kind: "paused" } as Transaction["failure"];
  const { client } = await connect([await gateway(t, stream(transaction("STATE_FAILED", { failure })))]);
  await assert.rejects(client.wait(queued), { name: "FailedError", reason: "REVERTED", kind: "paused" });
  await assert.rejects(client.wait(transaction("STATE_EXPIRED")), FailedError);
});

test("without a stream it polls, and outlasts an outage", async (t) => {
  const only = await gateway(t, routes({ watch: hangUp, get: inTurn(hangUp, hangUp, answer(succeeded)) }));
  const { client, notices } = await connect([only]);
  assert.deepEqual(await client.wait(queued), succeeded);
  assert.deepEqual(notices, ["polling"]);
});

test("it leaves a region without progress, with all its gateways", async (t) => {
  const fakes = [await gateway(t, fake.mute), await gateway(t, fake.mute), await gateway(t, stream(succeeded))];
  const gateways = fakes.map(({ url }, index) => ({ url, region: index < 2 ? "east" : "west" }));
  const { client, notices } = await connect([], { gateways, failoverAfterMs: 300 });
  await client.wait(queued);
  assert.equal(notices[0], "moved-region");
  assert.deepEqual(fakes[1]?.seen, []);
});

test("a reason that keeps changing is no progress", async (t) => {
  const east = await gateway(t, (response) => {
    let blocks = 0;
    const tell = () => response.write(`${JSON.stringify({ result: { ...queued, held_by: `${blocks++} blocks` } })}\n`);
    const timer = setInterval(tell, 20);
    response.on("close", () => clearInterval(timer));
  });
  const west = await gateway(t, stream(succeeded));
  const gateways = [east, west].map(({ url }, index) => ({ url, region: `region ${index}` }));
  const { client, notices } = await connect([], { gateways, failoverAfterMs: 300 });
  await client.wait(queued);
  assert.equal(notices[0], "moved-region");
});

test("it stays with a transaction that waits", async (t) => {
  const waiting = transaction("STATE_WAITING");
  const east = await gateway(t, inTurn(stream(waiting), stream(succeeded)));
  const { client, notices } = await connect([east, await gateway(t, fake.mute)], { failoverAfterMs: 1000 });
  await client.wait(waiting);
  assert.deepEqual(notices, []);
});

test("what the mesh has lost is submitted again", async (t) => {
  const only = await gateway(t, routes({ watch: notFound, get: notFound, submit: answer(succeeded) }));
  const { client, notices } = await connect([only]);
  await client.wait(queued);
  assert.deepEqual(notices, ["resubmitted"]);
  assert.deepEqual(JSON.parse(only.seen.at(-1)?.body ?? ""), fake.payment);
});

test("nothing is submitted after a cancellation, for another client, or by an onlooker", async (t) => {
  const cancelling = transaction("STATE_PENDING", { cancel_requested: true });
  const only = await gateway(t, notFound);
  const { client } = await connect([only]);
  await assert.rejects(client.wait(cancelling), WaitError);
  await assert.rejects(client.wait(transaction("STATE_QUEUED", { client: "payroll" })), WaitError);
  only.rule = inTurn(answer({ result: cancelling }), notFound);
  await assert.rejects(client.wait(queued), WaitError);
  only.rule = inTurn(answer(queued), notFound);
  await assert.rejects(client.watch("t1"), WaitError);
  assert.ok(only.seen.every(({ method }) => method === "GET"));
});

test("an abort gives the last revision, and a callback's error comes as it is", async (t) => {
  const pending = transaction("STATE_PENDING");
  const { client } = await connect([await gateway(t, stream(pending))]);
  const stop = new AbortController();
  const onChange = ({ state }: Transaction) => state === pending.state && stop.abort();
  const stopped = { name: "WaitError", transaction: pending };
  await assert.rejects(client.wait(queued, { signal: stop.signal, onChange }), stopped);
  const fail = async ({ state }: Transaction) => assert.notEqual(state, pending.state);
  await assert.rejects(client.wait(queued, { onChange: fail }), assert.AssertionError);
});
