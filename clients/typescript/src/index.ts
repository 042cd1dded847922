export type { BatchResult } from "./batch.js";
export { Client } from "./client.js";
export type { Config, Gateway, Notice } from "./config.js";
export {
  FailedError,
  MixedMeshesError,
  type RefusalCode,
  RefusedError,
  TxmeshError,
  UnreachableError,
  WaitError,
  WebhookError,
} from "./errors.js";
export type { EventOptions, Position } from "./events.js";
export type { components, operations, paths } from "./schema.js";
export type * from "./types.js";
export { ended, type WaitOptions } from "./wait.js";
export { type Sparse, verifyWebhook, type Webhook, type WebhookHeaders } from "./webhook.js";
