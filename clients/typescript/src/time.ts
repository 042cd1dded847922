import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";

/** The pause after a number of rounds of the gateways without an answer. */
export function backoffMs(rounds: number): number {
  return Math.min(100 * 2 ** rounds, 2000);
}

/** Ends early if the signal aborts. */
export async function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  await delay(ms, undefined, { signal }).catch(() => {});
}

/** A signal that aborts with its parent, or when its time is up. Close it. */
export class Deadline {
  readonly #controller = new AbortController();
  readonly #parent: AbortSignal | undefined;
  readonly #inherit = () => this.#controller.abort(this.#parent?.reason);
  #timer: NodeJS.Timeout | undefined;

  constructor(ms: number, parent: AbortSignal | undefined) {
    this.#parent = parent;
    // Any number of calls may share one signal.
    if (parent) setMaxListeners(0, parent);
    if (parent?.aborted) this.#inherit();
    parent?.addEventListener("abort", this.#inherit);
    this.reset(ms);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  reset(ms: number): void {
    this.suspend();
    this.#timer = setTimeout(() => this.#controller.abort(new Error(`silent for ${ms} ms`)), ms);
  }

  suspend(): void {
    clearTimeout(this.#timer);
  }

  close(): void {
    this.suspend();
    this.#parent?.removeEventListener("abort", this.#inherit);
    this.#controller.abort();
  }
}
