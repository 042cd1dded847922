import assert from "node:assert/strict";
import { test } from "node:test";
import { collect, connect, gateway, refuse } from "./fake.js";

const message = (cursor: string) => `id: ${cursor}\nevent: transaction.queued\ndata: {"detail":"é${cursor}"}\n\n`;

test("a stream that is cut at any byte goes on elsewhere, with nothing missed or repeated", async (t) => {
  const after: Record<string, string> = { start: message("1") + message("2"), 1: message("2"), 2: "" };
  const whole = Buffer.from(`id: start\n\n${after.start}`);
  const cuts = Array.from({ length: whole.length + 1 }, (_, index) => index);
  const good = await gateway(t, (response, { path }) => response.write(after[path.split("=")[1] ?? ""] + message("3")));
  const cutting = await gateway(t, (response) => response.end(whole.subarray(0, cuts.pop())));
  const { client } = await connect([cutting, good]);
  const follow = async () => {
    const details: string[] = [];
    for await (const { event, cursor } of client.events({ cursor: "start" })) {
      if (event) details.push(event.detail);
      if (cursor === "3") break;
    }
    assert.deepEqual(details, ["é1", "é2", "é3"]);
  };
  await Promise.all([...cuts].map(follow));
  assert.deepEqual(cuts, []);
});

test("a cursor that is too old is refused", async (t) => {
  const { client } = await connect([await gateway(t, refuse(400, 9, "cursor"))]);
  await assert.rejects(collect(client.events({ cursor: "old" })), { code: "FAILED_PRECONDITION", field: "cursor" });
});

test("a bare cursor is given, and an abort ends the stream", async (t) => {
  const { client } = await connect([await gateway(t, (response) => response.write(": hello\r\n\r\nid: 7\r\n\r\n"))]);
  const stop = new AbortController();
  const positions = client.events({ signal: stop.signal });
  assert.deepEqual((await positions.next()).value, { cursor: "7", event: undefined });
  const rest = collect(positions);
  stop.abort();
  assert.deepEqual(await rest, []);
});
