// Calls the REST API with the key of this tab. Answers have the shapes of /openapi.json, where 64-bit integers are strings.

const stored = 'txmesh-key';

/** Who is signed in. @type {{mesh: any, explorers: Record<string, string>}} */
export const session = { mesh: null, explorers: {} };

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A call that the key's rate refuses has done nothing, and is made again for so long. */
const throttledMs = 20_000;

/** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
async function send(path, options) {
  try {
    return await fetch(path, { ...options, cache: 'no-store', signal: AbortSignal.timeout(35_000) });
  } catch {
    const doubt = options?.method === 'POST' ? ', so this may or may not have been done' : '';
    throw new Refusal(0, `The gateway does not answer${doubt}`);
  }
}

/** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
async function sendWithinRate(path, options) {
  const deadline = Date.now() + throttledMs;
  for (;;) {
    const response = await send(path, options);
    const pauseMs = 1000 * (Number(response.headers.get('Retry-After')) || 1);
    if (response.status !== 429 || Date.now() + pauseMs > deadline) return response;
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}

/** @param {string} path @param {RequestInit} [options] @param {string | null} [key] @returns {Promise<any>} */
async function call(path, options, key = sessionStorage.getItem(stored)) {
  const response = await sendWithinRate(`../${path}`, { ...options, headers: { Authorization: `Bearer ${key}` } });
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Refusal(response.status, answer?.message ?? `The gateway's answer, with status ${response.status}, is not JSON`);
  return answer;
}

/** @param {Record<string, any>} fields @returns {string} A query string without the empty ones. */
export function query(fields) {
  const text = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  return text && `?${text}`;
}

/** @param {string} path @param {Record<string, any>} [fields] @returns {Promise<any>} */
export const get = (path, fields = {}) => call(path + query(fields));

/** @param {string} path @param {object} [body] @returns {Promise<any>} */
export const post = (path, body = {}) => call(path, { method: 'POST', body: JSON.stringify(body) });

/** Only hides what would be refused; the gateway decides. @param {string} scope @returns {boolean} */
export const may = (scope) => session.mesh.scopes.some((/** @type {string} */ held) => held.split(':')[0] === scope || held === `${scope}-all`);

/** @param {any} request @returns {string | undefined} A scope that the key lacks to cancel it or speed it up. */
export function lackedScope(request) {
  const { chain } = request, parts = request.sequence?.steps ?? [request];
  const actions = ['issue', 'redeem', 'transfer', 'call', 'raw'].filter((name) => parts.some((part) => part[name]));
  const allowed = (/** @type {string} */ action) => ['', ':*', `:${action}`, `:*:${chain}`, `:${action}:${chain}`]
    .some((narrowed) => session.mesh.scopes.includes(`submit${narrowed}`));
  const lacked = actions.find((/** @type {string} */ action) => !allowed(action));
  return lacked && `submit:${lacked}:${chain}`;
}

/** @returns {boolean} */
export const hasKey = () => stored in sessionStorage;

/** @param {string} [key] Left out, the one that the tab has. */
export async function signIn(key = sessionStorage.getItem(stored)) {
  if (!/^[!-~]{1,256}$/.test(key)) throw new Refusal(401, 'That is not an API key. One starts with txm_ and has no spaces');
  const [mesh, explorers] = await Promise.all([call('v1/mesh', {}, key), call('v1/explorers', {}, key)]);
  sessionStorage.setItem(stored, key);
  Object.assign(session, { mesh, explorers: explorers.urls });
}

/** @param {string} token From the link that dev prints. */
export async function redeem(token) {
  const response = await send('sign-in', { method: 'POST', body: token });
  if (!response.ok) throw new Refusal(401, 'That link is used or has expired. Start dev again for a new one, or paste api_key from dev.json in its data folder');
  await signIn(await response.text());
}

export function signOut() {
  sessionStorage.removeItem(stored);
  session.mesh = null;
}

// Only pages of this origin hear the channel, and the key is gone with the last of them.
const tabs = new BroadcastChannel('txmesh');

/**
 * Lets a new tab borrow the key of an open one, and signs out with the others.
 * @param {() => void} changed Called when this tab has gained or lost its key.
 */
export function joinTabs(changed) {
  let asking = !hasKey();
  tabs.onmessage = ({ data: { wanted, offered, withdrawn } }) => {
    const own = sessionStorage.getItem(stored);
    if (wanted && own) tabs.postMessage({ offered: own });
    if (offered && asking && !own) sessionStorage.setItem(stored, offered);
    if (offered || own) asking = false;
    if (withdrawn && withdrawn === own) signOut();
    if (own !== sessionStorage.getItem(stored)) changed();
  };
  if (asking) tabs.postMessage({ wanted: true });
}

export function signOutEverywhere() {
  tabs.postMessage({ withdrawn: sessionStorage.getItem(stored) });
  signOut();
}
