// One transaction: what was asked, what happened, and what can still be done.

import { Refusal, get, may, post, session } from './api.js';
import { approvers } from './approvals.js';
import { h } from './dom.js';
import { between, count, counted, moment, short, word } from './format.js';
import { ledgerCertificate, ledgerTries } from './ledger.js';
import { action, ago, badge, card, explored, facts, heading, muted, note, table, toneOf, totalFee, transactionLink, wei } from './parts.js';
import { describe } from './request.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {string} chain @returns {boolean} */
const isLedger = (chain) => session.mesh.chains.some((c) => c.name === chain && c.ledger);

const ended = (/** @type {any} */ tx) => ['succeeded', 'failed', 'cancelled', 'expired'].includes(word(tx.state));

/** @param {string} id @returns {Promise<Child[]>} */
export async function transaction(id) {
  if (!/^[0-9a-f]{32}$/i.test(id)) throw new Refusal(404, 'A transaction\'s id is 32 hex digits');
  const tx = await get(`v1/transactions/${id}`, { client: may('read-all') && '*' }), { request, chain } = tx;
  const steps = request.sequence?.steps, metadata = Object.entries(request.metadata);
  return [
    heading(h('span.mono', null, tx.id), badge(tx.state), h('div.buttons', null, actions(tx))),
    h('p.lead', null, describe(chain, request, true), muted(' on '), chain),
    h('div', null,
      tx.failure && note(toneOf(tx.state), h('b', null, tx.failure.reason, tx.failure.kind && ` (${tx.failure.kind})`), ' ', tx.failure.detail),
      tx.held_by && note('warn', h('b', null, 'Held'), ' ', tx.held_by),
      tx.cancel_requested && !ended(tx) && note('warn', 'A cancellation is under way. A signed attempt may still be mined first.')),
    h('div.columns', null,
      h('div', null, card('Timeline', ended(tx) ? `took ${between(tx.created_at, tx.updated_at)}` : 'UTC', timeline(tx)),
        steps && card('Steps', 'all happen, or none', h('ol.steps', null, steps.map((step) => h('li', null, describe(chain, step), calldata(step.call?.data))))),
        request.after.length > 0 && await dependencies(request.after)),
      h('div', null, tx.certificate && (isLedger(chain) ? ledgerCertificate(tx.certificate) : certificate(chain, tx.certificate)), tx.bank && bankLeg(tx.bank), card('Request', null, facts({
        Client: tx.client, 'All fees': totalFee(tx),
        'Idempotency key': tx.idempotency_key, Accepted: [moment(tx.created_at), ' ', muted(ago(tx.created_at))], Speed: !isLedger(chain) && request.speed,
        Retries: `${tx.retries} of ${request.max_retries ?? 0}`, Expires: request.expires_at && moment(request.expires_at),
        Approved: tx.approval && approvers(tx.approval),
        'Must be signed by': explored(chain, 'address', request.signer), 'Gas limit': Number(request.gas_limit) > 0 && count(request.gas_limit),
        'Bank account': (request.issue ?? request.redeem)?.bank_account, Undoes: tx.parent_id && transactionLink(tx.parent_id),
        Deposit: request.redeem?.deposit && h('a.mono', { href: `#/deposits?id=${request.redeem.deposit}` }, short(request.redeem.deposit)),
        Data: calldata((request.call ?? request.raw)?.data), 'Access list': request.call?.access_list.length > 0 && request.call.access_list.map(accessed),
      })), metadata.length > 0 && card('Metadata', null, facts(metadata)))),
    isLedger(chain) ? ledgerTries(tx) : tries(tx), events(chain, tx.certificate),
  ];
}

/** @param {any} tx @returns {Child} */
function actions(tx) {
  if (ended(tx) || tx.request.raw || tx.client) return null;
  if (!may('submit')) return muted('Cancelling and speeding up need the scope submit.');
  /** @type {(verb: string, done: string) => () => Promise<string>} */
  const ask = (verb, done) => async () => {
    const after = await post(`v1/transactions/${tx.id}:${verb}`);
    return ended(after) ? `It has ended: ${word(after.state)}.` : done;
  };
  return [
    !isLedger(tx.chain) && action('Speed up', `Price ${short(tx.id)} as fast from now on, and replace it if it is pending? That costs a higher fee.`, ask('speed-up', 'A speed-up is asked for.')),
    !tx.cancel_requested && !tx.parent_id && action('Cancel transaction',
      `Cancel ${short(tx.id)}? If it is signed, a cancellation races it, and it may still be paid. This cannot be undone.`, ask('cancel', 'A cancellation is asked for.')),
  ];
}

/** @param {string | undefined} data @returns {Child} */
const calldata = (data) => data?.length > 2 && h('details', null,
  h('summary', null, h('span.mono', null, data.slice(0, 10)), muted(` ${counted(data.length / 2 - 1, 'byte')}`)), h('pre', null, data));

/** @param {any} entry @returns {Child} */
const accessed = ({ address, storage_keys }) => h('details', null,
  h('summary', null, h('span.mono', { title: address }, short(address)), muted(` ${counted(storage_keys.length, 'key')}`)), h('pre', null, storage_keys.join('\n')));

/** The states, the attempts and the bank's steps, in the order of their times. @param {any} tx @returns {HTMLElement} */
function timeline(tx) {
  const entries = [
    ...tx.attempts.filter((a) => a.signed_at).map((a) => ({
      at: a.signed_at, tone: 'idle', title: `try ${a.try}: ${word(a.kind)}`,
      detail: isLedger(tx.chain) ? `sequence number ${a.nonce}` : [`nonce ${a.nonce}, at most `, wei(a.max_fee_per_gas), ' for each gas'],
    })),
    ...tx.history.map((s) => ({ at: s.at, tone: toneOf(s.state), title: word(s.state), detail: s.detail })),
    ...(tx.bank?.history ?? []).map((s) => ({ at: s.at, tone: toneOf(s.status), title: `bank: ${word(s.status)}`, detail: s.detail })),
  ].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return h('ol.timeline', null, entries.map(({ at, tone, title, detail }, i) => {
    const before = entries[i - 1]?.at ?? at, newDay = at.slice(0, 10) !== before.slice(0, 10);
    return h(`li.${tone}`, null,
      h('time', { datetime: at, title: moment(at) }, Date.parse(at) > Date.parse(before) && muted(`+${between(before, at)} `), newDay && `${at.slice(0, 10)} `, at.slice(11, 19)),
      h('b', null, title), h('div.muted', null, detail));
  }));
}

/** @param {any} tx @returns {Child} */
function tries({ chain, attempts, certificate: mined }) {
  return [...Map.groupBy(attempts, (a) => a.try)].map(([number, own]) => card(`Try ${number}`,
    [`nonce ${own[0].nonce} of `, explored(chain, 'address', own[0].signer, short(own[0].signer))],
    table(['Attempt', 'Hash', '>Max fee per gas', '>Tip', '>Gas limit', 'Sent'], own.map((a) => [
      [word(a.kind), ' ', a.hash === mined?.hash && (mined.status ? badge('mined') : badge('reverted', 'bad')), a.fee_paid && h('div.muted', null, 'paid ', wei(a.fee_paid))], explored(chain, 'tx', a.hash, short(a.hash)),
      wei(a.max_fee_per_gas), wei(a.max_priority_fee_per_gas), count(a.gas_limit),
      [a.sent_at ? [`at block ${count(a.sent_at_block)}`, muted(` to ${a.endpoint}`)] : muted('no node has taken it'), a.refusal && h('div', null, badge('refused', 'bad'), ' ', a.refusal)],
    ]))));
}

/** @param {string} chain @param {any} c @returns {HTMLElement} */
const certificate = (chain, c) => card('Certificate', c.status ? 'final' : 'final, and reverted', facts({
  Hash: explored(chain, 'tx', c.hash), Block: explored(chain, 'block', c.block_number), 'Block hash': h('span.mono', null, c.block_hash),
  'Fee paid': [wei(c.fee_paid), muted(` · ${count(c.gas_used)} gas at `, wei(c.effective_gas_price))], Contract: explored(chain, 'address', c.contract_address),
}));

/** @param {string} chain @param {any} c @returns {Child} */
const events = (chain, c) => (c?.events.length > 0 || c?.events_omitted > 0) && card('Events', c.events_omitted > 0 ? `${count(c.events_omitted)} more are left out` : 'amounts are in base units',
  table(['Event', 'Contract', 'Arguments'], c.events.map((e) => [
    e.name || muted('not in any known ABI'), explored(chain, 'address', e.address, short(e.address)),
    h('div.mono', null, facts(e.name ? Object.entries(e.args).map(([name, value]) => [name, value || '""']) : [...e.topics.map((topic, i) => [`topic ${i}`, topic]), ['data', e.data]])),
  ])));

/** Those that have ended, which never change. @type {Map<string, any>} */
const settled = new Map();

/** @param {string[]} ids @returns {Promise<HTMLElement>} */
async function dependencies(ids) {
  const rows = await Promise.all(ids.map(async (id) => {
    const tx = settled.get(id) ?? await get(`v1/transactions/${id}`).catch(() => null);
    if (tx && ended(tx)) settled.set(id, tx);
    return [transactionLink(id), tx ? badge(tx.state) : muted('not read'), tx && describe(tx.chain, tx.request)];
  }));
  return card('Comes after', 'each must succeed first', table(['Id', 'State', 'Request'], rows));
}

/** @param {any} leg @returns {HTMLElement} */
const bankLeg = (leg) => card('Bank leg', badge(leg.status), facts({
  'Trace number': leg.trace_number || muted('none until it is in a file'), 'Hold ends': leg.settles_at && moment(leg.settles_at),
  'Held by': leg.held_by,
  Return: leg.return_code && `${leg.return_code} ${leg.return_reason}`, 'Undone by': leg.linked_id && transactionLink(leg.linked_id), Shortfall: leg.shortfall && `$${leg.shortfall}`,
}));
