import assert from "node:assert/strict";
import { createHmac, randomBytes } from "node:crypto";
import { test } from "node:test";
import { verifyWebhook, WebhookError } from "../src/index.js";

const key = randomBytes(32);
const secret = `whsec_${key.toString("base64")}`;
const other = `whsec_${randomBytes(32).toString("base64")}`;
const body = '{"type":"transaction.succeeded","data":{"id":"é"}}';

function signed(ageSeconds = 0) {
  const timestamp = String(Math.round(Date.now() / 1000 - ageSeconds));
  const signature = createHmac("sha256", key).update(`e1.${timestamp}.${body}`).digest("base64");
  return { "webhook-id": "e1", "Webhook-Timestamp": timestamp, "webhook-signature": `v1,old v1,${signature}` };
}

test("a delivery is read in the forms that servers give", () => {
  assert.equal(verifyWebhook(secret, body, signed()).data.id, "é");
  assert.equal(verifyWebhook([other, `${secret}\n`], Buffer.from(body), new Headers(signed())).data.id, "é");
});

test("one that is changed, old or unsigned is refused", () => {
  assert.throws(() => verifyWebhook(other, body, signed()), WebhookError);
  assert.throws(() => verifyWebhook([], body, signed()), WebhookError);
  assert.throws(() => verifyWebhook(secret, `${body} `, signed()), WebhookError);
  const changes = [{ "webhook-id": "e2" }, { "Webhook-Timestamp": "1" }, { "webhook-signature": "v1," }];
  for (const headers of [{}, signed(400), signed(-400), ...changes.map((change) => ({ ...signed(), ...change }))]) {
    assert.throws(() => verifyWebhook(secret, body, headers), WebhookError);
  }
});

test("a missing secret and a parsed body are the caller's mistakes", () => {
  for (const bad of ["", "whsec_", "whsec_c2hvcnQ="])
    assert.throws(() => verifyWebhook(bad, body, signed()), TypeError);
  assert.throws(() => verifyWebhook(secret, JSON.parse(body), signed()), /before any JSON parser/);
});
