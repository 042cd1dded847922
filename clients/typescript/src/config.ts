/** One way into the mesh. */
export interface Gateway {
  /** http://HOST:PORT or https://HOST:PORT. */
  url: string;
  /** Groups the gateways that fail together. Left out, the gateway is a region of its own. */
  region?: string | undefined;
}

/** Something that the client does on its own. */
export interface Notice {
  kind: "failed-over" | "moved-region" | "resubmitted" | "throttled" | "polling" | "reconnecting";
  /** `from` and `to` are the same unless the client has moved. */
  from: Gateway;
  to: Gateway;
  cause: string;
}

export interface Config {
  /** In order of preference. A string is a URL. */
  gateways: (Gateway | string)[];
  apiKey: string;
  /** How long one gateway has to answer one call. Default 15 seconds. */
  callTimeoutMs?: number;
  /** How long a call goes round the gateways while none answers. Default 30 seconds. */
  patienceMs?: number;
  /** The pauses between polls while `wait` has no stream; the last repeats. Default 3, 9, 27 and 60 seconds. */
  pollsMs?: number[];
  /** How long `wait` stays in a region without progress, and `events` with a silent stream. Default 60 seconds. */
  failoverAfterMs?: number;
  /** Is told what the client does on its own. It must not throw. */
  notify?: (notice: Notice) => void;
  /** Stands in for the global one, as for a private authority or a proxy. */
  fetch?: typeof fetch;
}

export type Settings = Required<Omit<Config, "gateways">> & { gateways: Gateway[] };

/** A timer that is set for longer fires at once. */
const maxTimerMs = 2 ** 31 - 1;

/** Checks a config, and fills in the defaults. */
export function settle(config: Config): Settings {
  const settings = {
    gateways: config.gateways.map(gateway),
    apiKey: (config.apiKey ?? "").trim(),
    callTimeoutMs: config.callTimeoutMs ?? 15_000,
    patienceMs: config.patienceMs ?? 30_000,
    pollsMs: config.pollsMs?.length ? config.pollsMs : [3000, 9000, 27_000, 60_000],
    failoverAfterMs: config.failoverAfterMs ?? 60_000,
    notify: config.notify ?? (() => {}),
    fetch: config.fetch ?? fetch,
  };
  if (settings.gateways.length === 0) throw new TypeError("no gateway is named");
  if (!/^[!-~]+$/.test(settings.apiKey)) throw new TypeError("apiKey is empty, or has a character that no key has");
  const timers = [settings.callTimeoutMs, settings.failoverAfterMs, ...settings.pollsMs];
  if (!timers.every((ms) => Number.isFinite(ms) && ms > 0 && ms <= maxTimerMs)) {
    throw new TypeError("a pause or a time-out is not a positive number, or is above 24 days");
  }
  if (typeof settings.patienceMs !== "number" || !(settings.patienceMs >= 0)) {
    throw new TypeError("patienceMs is negative, or not a number");
  }
  return settings;
}

function gateway(given: Gateway | string, index: number): Gateway {
  const { url = "", region } = typeof given === "object" ? given : { url: given, region: undefined };
  const text = url.trim().replace(/\/+$/, "");
  const parsed = URL.canParse(text) ? new URL(text) : undefined;
  if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.href !== `${parsed.origin}/`) {
    // The URL is not shown, as one that has more than a host may hold a secret.
    throw new TypeError(`gateway ${index + 1}: write its URL as http://HOST:PORT or https://HOST:PORT, and no more`);
  }
  return { url: parsed.origin, region };
}
