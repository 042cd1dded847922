import type { Notice, Settings } from "./config.js";
import { type Call, Connection } from "./connection.js";
import { describe, MixedMeshesError, NoAnswer, RefusedError, TxmeshError, UnreachableError } from "./errors.js";
import { backoffMs, Deadline, sleep } from "./time.js";
import type { CallOptions, Schemas } from "./types.js";

/** Keeps a silent gateway from holding up the start for a whole call's time. */
const probeTimeoutMs = 5000;

interface Rounds extends CallOptions {
  /** The call may store something. */
  writes?: boolean;
  patienceMs?: number;
}

/** The gateways of one mesh, and the one that answered last. */
export class Gateways {
  readonly #all: Connection[];

  private constructor(
    readonly settings: Settings,
    readonly mesh: Schemas["Mesh"],
    all: Connection[],
    public current: Connection,
  ) {
    this.#all = all;
  }

  /** Asks every gateway for its mesh, and fixes the one that later calls name. */
  static async meet(settings: Settings, signal: AbortSignal | undefined): Promise<Gateways> {
    const all = settings.gateways.map((gateway) => new Connection(gateway, settings));
    const deadline = new Deadline(Math.min(settings.callTimeoutMs, probeTimeoutMs), signal);
    const answers = await Promise.allSettled(all.map((connection) => connection.mesh(deadline.signal)));
    deadline.close();

    const [first, ...others] = all.filter((connection) => connection.namedMesh);
    const stranger = others.find((connection) => connection.namedMesh !== first?.namedMesh);
    if (stranger) throw new MixedMeshesError(`${stranger}`);

    const errors: unknown[] = [];
    for (const [index, connection] of all.entries()) {
      const answer = answers[index];
      if (answer?.status === "fulfilled") {
        for (const each of all) each.wantedMesh = answer.value.id;
        return new Gateways(settings, answer.value, all, connection);
      }
      errors.push(answer?.reason);
    }
    const causes = errors.map((error, index) => `${all[index]}: ${describe(error)}`);
    throw errors.find((error) => error instanceof RefusedError) ?? new UnreachableError(causes);
  }

  /** Lists the gateways, starting with one. */
  from(first: Connection): Connection[] {
    const index = this.#all.indexOf(first);
    return [...this.#all.slice(index), ...this.#all.slice(0, index)];
  }

  notify(kind: Notice["kind"], from: Connection, to: Connection, cause: string): void {
    this.settings.notify({ kind, from: from.gateway, to: to.gateway, cause });
  }

  /** Moves to the next region, unless the client has left this one already or knows no other. */
  leave(stalled: Connection, cause: string): void {
    const from = this.current;
    const to = this.from(stalled).find(({ region }) => region !== stalled.region);
    if (!to || from.region !== stalled.region) return;
    this.current = to;
    this.notify("moved-region", from, to, cause);
  }

  json<Answer>(call: Call, rounds: Rounds): Promise<Answer> {
    return this.call((connection, signal) => connection.json<Answer>(call, signal), rounds);
  }

  /**
   * Goes round the gateways until one answers, or patience is over. A pause that the mesh asks for is an answer,
   * so it uses no patience.
   */
  async call<Answer>(
    send: (connection: Connection, signal: AbortSignal) => Promise<Answer>,
    { writes = false, patienceMs = this.settings.patienceMs, signal }: Rounds,
  ): Promise<Answer> {
    // A write that went out and had no answer may be stored, whatever comes later.
    let unsure = false;
    let giveUpAt = performance.now() + patienceMs;
    for (let round = 0; ; round++) {
      const first = this.current;
      const causes: string[] = [];
      let throttleMs = 0;
      for (const connection of this.from(first)) {
        const deadline = new Deadline(this.settings.callTimeoutMs, signal);
        let sent = false;
        try {
          await connection.verify(deadline.signal);
          sent = true;
          const answer = await send(connection, deadline.signal);
          this.#answered(first, connection);
          return answer;
        } catch (error) {
          if (sent && error instanceof RefusedError) this.#answered(first, connection);
          if (error instanceof TxmeshError) throw verdict(error, unsure);
          if (!(error instanceof NoAnswer)) throw error;
          causes.push(`${connection}: ${error.message}`);
          throttleMs = error.throttleMs;
          if (throttleMs > 0) {
            this.notify("throttled", connection, connection, error.message);
            giveUpAt = performance.now() + throttleMs + patienceMs;
            break;
          }
          unsure ||= sent && writes;
        } finally {
          deadline.close();
        }
      }
      if (throttleMs === 0 && performance.now() >= giveUpAt) throw new UnreachableError(causes);
      await sleep(Math.max(throttleMs, backoffMs(round)), signal);
      if (signal?.aborted) throw new UnreachableError([...causes, describe(signal.reason)]);
    }
  }

  #answered(first: Connection, connection: Connection): void {
    if (connection === first || this.current !== first) return;
    this.current = connection;
    this.notify("failed-over", first, connection, "it did not answer");
  }
}

/** The error for an answer. Only a refusal of the request itself speaks for an earlier send too. */
export function verdict(error: TxmeshError, unsure: boolean): TxmeshError {
  const code = error instanceof RefusedError ? error.code : undefined;
  if (!unsure || code === "INVALID_ARGUMENT" || code === "ALREADY_EXISTS") return error;
  return new UnreachableError([`a gateway may have stored the request, and then: ${error.message}`]);
}
