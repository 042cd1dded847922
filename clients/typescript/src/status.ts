// Reads the API's errors.

import { NoAnswer, type RefusalCode, RefusedError } from "./errors.js";

/** google.rpc.Status, with the details that matter here. */
export interface Status {
  code: number;
  message: string;
  details?: { retry_delay?: string; field_violations?: { field: string }[]; [other: string]: unknown }[];
}

const refusals: Record<number, RefusalCode> = {
  3: "INVALID_ARGUMENT",
  5: "NOT_FOUND",
  6: "ALREADY_EXISTS",
  7: "PERMISSION_DENIED",
  8: "RESOURCE_EXHAUSTED",
  9: "FAILED_PRECONDITION",
  16: "UNAUTHENTICATED",
};

export function fromStatus({ code, message, details = [] }: Status): RefusedError | NoAnswer {
  const refusal = refusals[code];
  const delay = details.find((detail) => detail.retry_delay)?.retry_delay;
  if (!refusal) return new NoAnswer(message);
  // Without a time to come back at, this code is a request past the size limit.
  if (refusal === "RESOURCE_EXHAUSTED" && delay) {
    return new NoAnswer(message, Math.max(Number.parseFloat(delay) * 1000, 1));
  }
  return new RefusedError(message, refusal, details.flatMap((detail) => detail.field_violations ?? [])[0]?.field);
}

/** An answer that is not the mesh's, such as a proxy's 404, says nothing of the request. */
export function fromResponse(httpStatus: number, body: string): RefusedError | NoAnswer {
  const status = parseStatus(body);
  if (httpStatus === 413) {
    const message = status?.message ?? "body: is larger than a proxy on the way allows";
    return fromStatus({ ...status, code: 8, message });
  }
  // A body that stalled may get through the next time.
  return status && httpStatus !== 408 ? fromStatus(status) : new NoAnswer(`HTTP ${httpStatus}`);
}

function parseStatus(body: string): Status | undefined {
  try {
    const parsed = JSON.parse(body);
    const isStatus = typeof parsed.code === "number" && typeof parsed.message === "string";
    return isStatus && Array.isArray(parsed.details ?? []) ? parsed : undefined;
  } catch {
    return undefined;
  }
}
