import type { Gateway, Settings } from "./config.js";
import { describe, MixedMeshesError, NoAnswer, RefusedError } from "./errors.js";
import { fromResponse } from "./status.js";
import type { Schemas } from "./types.js";

const meshHeader = "txmesh-mesh-id";

/** A GET, or with a body a POST. The body is text, so that every retry sends the same bytes. */
export interface Call {
  path: string;
  body?: string;
}

/** Speaks HTTP to one gateway. It throws only NoAnswer, RefusedError and MixedMeshesError. */
export class Connection {
  /** The mesh that every call names, so that a gateway which has come to serve another refuses it. */
  wantedMesh = "";
  /** The mesh that the gateway named last, which it does even when it refuses the key. */
  namedMesh = "";
  readonly #settings: Settings;

  constructor(
    readonly gateway: Gateway,
    settings: Settings,
  ) {
    this.#settings = settings;
  }

  get region(): string {
    return this.gateway.region || this.gateway.url;
  }

  toString(): string {
    return this.gateway.region ? `${this.gateway.url} in ${this.gateway.region}` : this.gateway.url;
  }

  async mesh(signal: AbortSignal): Promise<Schemas["Mesh"]> {
    const mesh = await this.json<Schemas["Mesh"]>({ path: "/v1/mesh" }, signal).catch((error) => {
      // One that is too old to answer this is also too old to check the header.
      if (error instanceof RefusedError && error.code === "NOT_FOUND") return undefined;
      throw error;
    });
    if (!mesh?.id) throw new NoAnswer("it names no mesh");
    this.#note(mesh.id);
    return mesh;
  }

  /** Asks the gateway for its mesh, unless it has named ours. */
  async verify(signal: AbortSignal): Promise<void> {
    if (this.namedMesh !== this.wantedMesh) await this.mesh(signal);
  }

  async json<Answer>(call: Call, signal: AbortSignal): Promise<Answer> {
    const response = await this.#send(call, signal);
    return parse(await response.text().catch(noAnswer));
  }

  /** Yields a stream's whole lines. A last one that was cut short is dropped. */
  async *lines(path: string, signal: AbortSignal): AsyncGenerator<string> {
    await this.verify(signal);
    const response = await this.#send({ path }, signal);
    const decoder = new TextDecoder();
    let rest = "";
    try {
      for await (const chunk of response.body ?? []) {
        const lines = (rest + decoder.decode(chunk, { stream: true })).split(/\r?\n/);
        rest = lines.pop() ?? "";
        yield* lines;
      }
    } catch (error) {
      noAnswer(error);
    }
  }

  async #send({ path, body }: Call, signal: AbortSignal): Promise<Response> {
    const { fetch, apiKey } = this.#settings;
    const response = await fetch(this.gateway.url + path, {
      method: body === undefined ? "GET" : "POST",
      headers: { authorization: `Bearer ${apiKey}`, "content-type": "application/json", [meshHeader]: this.wantedMesh },
      // A redirect would turn a POST into a GET, or lead to a host that nobody has named.
      redirect: "manual",
      body,
      signal,
    }).catch(noAnswer);
    this.#note(response.headers.get(meshHeader));
    if (response.status === 200) return response;
    const error = fromResponse(response.status, await response.text().catch(noAnswer));
    throw error instanceof RefusedError && error.field === meshHeader ? new MixedMeshesError(`${this}`) : error;
  }

  #note(mesh: string | null): void {
    if (!mesh) return;
    this.namedMesh = mesh;
    if (this.wantedMesh && mesh !== this.wantedMesh) throw new MixedMeshesError(`${this}`);
  }
}

export function parse<Answer>(text: string): Answer {
  try {
    return JSON.parse(text);
  } catch {
    throw new NoAnswer("its answer is not JSON");
  }
}

function noAnswer(error: unknown): never {
  throw new NoAnswer(describe(error));
}
