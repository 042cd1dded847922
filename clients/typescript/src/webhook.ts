// Checks deliveries, as Standard Webhooks has it.

import { createHmac, timingSafeEqual } from "node:crypto";
import { WebhookError } from "./errors.js";
import type { TransactionEvent } from "./types.js";

/** A webhook leaves out every field that is empty, zero or false. */
export type Sparse<T> = T extends (infer Item)[]
  ? Sparse<Item>[]
  : T extends object
    ? { [K in keyof T]?: Sparse<T[K]> }
    : T;

export interface Webhook {
  type: string;
  timestamp: string;
  client: string;
  /** It can come twice, or out of order, so skip the ids that you have seen. */
  data: Sparse<TransactionEvent> & Pick<TransactionEvent, "id" | "type">;
}

/** Those of node:http, Express or Fastify, or fetch's Headers. */
export type WebhookHeaders = Record<string, string | string[] | undefined> | Iterable<[string, string]>;

/** Bounds the time in which a recorded delivery can be played again. */
const toleranceSeconds = 300;

/**
 * Returns a delivery if the secret signed it within five minutes of now, and else throws a WebhookError.
 * The body must be as it came, and not parsed. While you change the secret, give both.
 */
export function verifyWebhook(secret: string | string[], body: string | Uint8Array, headers: WebhookHeaders): Webhook {
  const keys = [secret].flat().map(decodeSecret);
  if (typeof body !== "string" && !(body instanceof Uint8Array)) {
    throw new TypeError("the body must be the text or the bytes that came, before any JSON parser has read them");
  }
  const id = header(headers, "webhook-id");
  const timestamp = header(headers, "webhook-timestamp");
  const signatures = header(headers, "webhook-signature").split(" ");

  const sign = (key: Buffer) => createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body).digest("base64");
  const expected = keys.map((key) => `v1,${sign(key)}`);
  if (!signatures.some((given) => expected.some((wanted) => same(given, wanted)))) {
    throw new WebhookError("the signature is wrong");
  }
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= toleranceSeconds)) {
    throw new WebhookError("the timestamp is more than five minutes from now");
  }
  return JSON.parse(typeof body === "string" ? body : new TextDecoder().decode(body));
}

function decodeSecret(secret: string | undefined): Buffer {
  const encoded = (secret ?? "").trim().replace(/^whsec_/, "");
  const key = Buffer.from(encoded, "base64");
  if (key.length < 24 || !/^[A-Za-z0-9+/]+={0,2}$/.test(encoded)) {
    throw new TypeError("the secret must be whsec_ and at least 24 bytes in base64, as txmesh webhooks secret prints");
  }
  return key;
}

function header(headers: WebhookHeaders, name: string): string {
  const entries = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  const value = entries.find(([given]) => given.toLowerCase() === name)?.[1];
  if (!value) throw new WebhookError(`the header ${name} is missing`);
  return [value].flat().join(" ");
}

function same(given: string, wanted: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(wanted)];
  return a.length === b.length && timingSafeEqual(a, b);
}
