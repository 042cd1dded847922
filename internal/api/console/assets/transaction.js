// One transaction: what was asked, what happened, and what can still be done.

import { actions } from './actions.js';
import { Refusal, get, may, session } from './api.js';
import { approvers } from './approvals.js';
import { certificate, decoded, events, tries } from './attempts.js';
import { h } from './dom.js';
import { between, count, counted, gwei, moment, short, word } from './format.js';
import { ledgerCertificate, ledgerTries } from './ledger.js';
import { ended, marks, verdict, wait } from './outcome.js';
import {
  ago, badge, card, copier, explored, facts, heading, muted, note, shortened, table, toneOf, totalFee, transactionLink,
} from './parts.js';
import { describe } from './request.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {string} chain @returns {boolean} */
const isLedger = (chain) => session.mesh.chains.some((c) => c.name === chain && c.ledger);

/** @param {string} id @returns {Promise<any>} */
const read = (id) => get(`v1/transactions/${id}`, { client: may('read-all') && '*' });

/** @param {string} id @returns {Promise<Child[]>} */
export async function transaction(id) {
  if (!/^[0-9a-f]{32}$/i.test(id)) throw new Refusal(404, 'A transaction\'s id is 32 hex digits');
  const tx = await read(id), { request, chain } = tx, ledger = isLedger(chain);
  const metadata = Object.entries(request.metadata);
  return [
    heading(h('span.mono', null, tx.id), marks(tx), h('div.buttons', null, actions(tx, !ledger))),
    h('p.lead', null, describe(chain, request, tx.calls[0], true), muted(' on '), chain),
    h('div', null, verdict(tx), failure(tx), wait(tx)),
    h('div.columns', null,
      h('div', null,
        card('Timeline', ended(tx) ? `took ${between(tx.created_at, tx.updated_at)} · UTC` : 'UTC', timeline(tx)),
        request.sequence && steps(tx),
        request.after.length > 0 && await dependencies(request.after)),
      h('div', null,
        tx.certificate && (ledger ? ledgerCertificate(tx.certificate) : certificate(tx)),
        tx.bank && bankLeg(tx.bank),
        details(tx),
        metadata.length > 0 && card('Metadata', null, facts(metadata)))),
    ledger ? ledgerTries(tx) : tries(tx), events(tx),
  ];
}

/** @param {any} tx @returns {Child} */
function failure({ state, failure: f }) {
  const amounts = Object.entries(f?.error_amounts ?? {}).map(([name, amount]) => `${name} ${amount}`).join(', ');
  return f && note(toneOf(state), h('b', null, f.reason, f.kind && ` (${f.kind})`), ' ', f.detail,
    amounts && h('b', null, ` In whole tokens: ${amounts}`));
}

/** @param {any} tx @returns {HTMLElement} */
function details(tx) {
  const { request, chain } = tx, deposit = request.redeem?.deposit, call = !request.sequence && tx.calls[0];
  return card('Request', null, facts({
    Client: tx.client,
    'Fee paid': totalFee(tx) && [totalFee(tx), muted(' over all tries')],
    'Idempotency key': tx.idempotency_key,
    Accepted: [moment(tx.created_at), ' ', muted(ago(tx.created_at))],
    Speed: !isLedger(chain) && request.speed,
    Retries: `${tx.retries} of ${request.max_retries ?? 0}`,
    Expires: request.expires_at && moment(request.expires_at),
    Approved: tx.approval && approvers(tx.approval),
    'Must be signed by': explored(chain, 'address', request.signer),
    'Gas limit': Number(request.gas_limit) > 0 && count(request.gas_limit),
    'Bank account': (request.issue ?? request.redeem)?.bank_account,
    Undoes: tx.parent_id && transactionLink(tx.parent_id),
    Deposit: deposit && [h('a.mono', { href: `#/deposits?id=${deposit}` }, short(deposit)), copier(deposit)],
    Arguments: argumentsOf(call),
    Data: calldata((request.call ?? request.raw)?.data),
    'Access list': request.call?.access_list.length > 0 && request.call.access_list.map(accessed),
  }));
}

/** @param {any} tx @returns {HTMLElement} */
function steps({ chain, request, calls, failure: f }) {
  return card('Steps', 'all happen, or none', h('ol.steps', null, request.sequence.steps.map((step, i) => {
    const call = calls.find((/** @type {any} */ c) => c.step === i);
    return h('li', null, describe(chain, step, call), ' ', f?.step === i && badge('reverted', 'bad'),
      argumentsOf(call), calldata(step.call?.data));
  })));
}

/** @param {any} call @returns {Child} */
const argumentsOf = (call) => call && Object.keys(call.args).length > 0 && decoded(call.args);

/** @param {string | undefined} data @returns {Child} */
const calldata = (data) => data?.length > 2 && h('details', null,
  h('summary', null, h('span.mono', null, data.slice(0, 10)), muted(` ${counted(data.length / 2 - 1, 'byte')}`)),
  h('pre', null, data));

/** @param {any} entry @returns {Child} */
const accessed = ({ address, storage_keys: keys }) => h('details', null,
  h('summary', null, shortened(address), muted(` ${counted(keys.length, 'key')}`)), h('pre', null, keys.join('\n')));

/** The states, the attempts and the bank's steps, in the order of their times. @param {any} tx @returns {HTMLElement} */
function timeline(tx) {
  const entries = [
    ...tx.attempts.filter((a) => a.signed_at).map((a) => ({
      at: a.signed_at, tone: 'idle', title: `try ${a.try}: ${word(a.kind)}`,
      detail: isLedger(tx.chain) ? `sequence number ${a.nonce}`
        : `nonce ${a.nonce}, at most ${gwei(a.max_fee_per_gas)} for each gas`,
    })),
    ...tx.history.map((s) => ({ at: s.at, tone: toneOf(s.state), title: word(s.state), detail: s.detail })),
    ...(tx.bank?.history ?? []).map((s) => ({
      at: s.at, tone: toneOf(s.status), title: `bank: ${word(s.status)}`, detail: s.detail,
    })),
  ].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return h('ol.timeline', null, entries.map(({ at, tone, title, detail }, i) => {
    const before = entries[i - 1]?.at, day = at.slice(0, 10);
    return h(`li.${tone}`, null,
      h('time', { datetime: at, title: moment(at) },
        Date.parse(at) > Date.parse(before) && muted(`+${between(before, at)} `),
        !before?.startsWith(day) && `${day} `, at.slice(11, 19)),
      h('b', null, title), h('div.muted', null, detail));
  }));
}

/** Those that can no longer change. @type {Map<string, any>} */
const settled = new Map();

/** @param {string[]} ids @returns {Promise<HTMLElement>} */
async function dependencies(ids) {
  const rows = await Promise.all(ids.map(async (id) => {
    const tx = settled.get(id) ?? await read(id).catch(() => null);
    if (tx && ended(tx) && !tx.bank) settled.set(id, tx);
    return [transactionLink(id), tx ? marks(tx) : muted('not read'), tx && describe(tx.chain, tx.request, tx.calls[0])];
  }));
  return card('Comes after', 'each must succeed first', table(['Id', 'State', 'Request'], rows));
}

/** What the linked transaction has come to. @type {Record<string, string>} */
const undoLabels = { PENDING: 'Being undone by', WHOLE: 'Undone by', PART: 'Partly undone by', NONE: 'Not undone by' };

/** @param {any} leg @returns {HTMLElement} */
const bankLeg = (leg) => card('Bank leg', badge(leg.status), facts({
  'Trace number': leg.trace_number || muted('none until it is in a file'),
  'Hold ends': leg.settles_at && moment(leg.settles_at),
  'Held by': leg.held_by,
  Return: leg.return_code && `${leg.return_code} ${leg.return_reason}`,
  [undoLabels[leg.undone] ?? 'Linked']: leg.linked_id && transactionLink(leg.linked_id),
  Shortfall: leg.shortfall && `$${leg.shortfall}`,
}));
