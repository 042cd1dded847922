import type { Certificate, Transaction } from "./types.js";

/** What every error of the mesh extends. A mistake in the calling code is a TypeError. */
export class TxmeshError extends Error {}

export type RefusalCode =
  | "INVALID_ARGUMENT"
  | "NOT_FOUND"
  | "ALREADY_EXISTS"
  | "PERMISSION_DENIED"
  | "RESOURCE_EXHAUSTED"
  | "FAILED_PRECONDITION"
  | "UNAUTHENTICATED";

/** The mesh's no. The call stored nothing, and repeating it will not help. */
export class RefusedError extends TxmeshError {
  override readonly name = "RefusedError";

  constructor(
    message: string,
    /** ALREADY_EXISTS is an idempotency key that was used with another meaning. RESOURCE_EXHAUSTED is too large. */
    readonly code: RefusalCode,
    /** The field at fault, or empty. */
    readonly field = "",
  ) {
    super(message);
  }
}

/** No gateway gave an answer, so a request may be stored. Repeat it unchanged: a new key could pay twice. */
export class UnreachableError extends TxmeshError {
  override readonly name = "UnreachableError";

  constructor(causes: string[]) {
    super(`no answer from the mesh: ${causes.join("; ")}`);
  }
}

/** A transaction ended as failed, cancelled or expired. */
export class FailedError extends TxmeshError {
  override readonly name = "FailedError";
  /** Such as REVERTED. With EFFECT_UNCONFIRMED, tokens may have moved. */
  readonly reason: string;
  /** The common cause of a revert, or empty: paused, blocked, balance, allowance or role. */
  readonly kind: string;
  /** Set if an attempt was mined. */
  readonly certificate: Certificate | undefined;

  constructor(readonly transaction: Transaction) {
    const { reason = "", detail = "", kind = "" } = transaction.failure ?? {};
    super(`transaction ${transaction.id} did not succeed: ${reason}: ${detail}`);
    this.reason = reason;
    this.kind = kind;
    this.certificate = transaction.certificate;
  }
}

/** The waiting stopped, and the transaction goes on. Wait again. */
export class WaitError extends TxmeshError {
  override readonly name = "WaitError";

  constructor(
    /** As it was last seen. */
    readonly transaction: Transaction,
    cause: unknown,
  ) {
    super(`transaction ${transaction.id} is no longer followed, and may still succeed: ${describe(cause)}`, { cause });
  }
}

/** A gateway belongs to another mesh than the others, or than it did. */
export class MixedMeshesError extends TxmeshError {
  override readonly name = "MixedMeshesError";

  constructor(gateway: string) {
    super(`${gateway} belongs to another mesh, which would pay the same request again`);
  }
}

/** A delivery is not shown to come from the mesh. */
export class WebhookError extends TxmeshError {
  override readonly name = "WebhookError";
}

/** One gateway gave no answer, where another or a later call might. It never reaches the caller. */
export class NoAnswer extends Error {
  constructor(
    message: string,
    /** The pause that a full backlog or the key's rate asks for, or 0. */
    readonly throttleMs = 0,
  ) {
    super(message);
  }
}

/** fetch says only "fetch failed", and has the reason as its cause. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error.cause !== undefined) return describe(error.cause);
  return error.message || ("code" in error ? String(error.code) : error.name);
}
