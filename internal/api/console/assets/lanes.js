// Each signing key on each chain, with its nonces in flight as a strip, and what waits for it.

import { get } from './api.js';
import { h } from './dom.js';
import { age, count, counted, gwei, word } from './format.js';
import {
  badge, card, coins, empty, explored, heading, keyed, mayOpen, muted, note, table, toneOf, transactionOf,
} from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

const legend = { good: 'mined', warn: 'blocks the rest', busy: 'in flight', idle: 'not signed' };

/** @returns {Promise<Child[]>} */
export async function lanes() {
  const all = (await get('v1/lanes')).lanes;
  return [
    heading('Lanes', h('span.legend', null,
      Object.entries(legend).map(([tone, text]) => h(`span.${tone}`, null, text)))),
    all.length ? all.map(lane) : h('div.card', null, empty('No signing keys', 'Make one with: txmesh keys create')),
  ];
}

/** @param {any} l @returns {HTMLElement} */
function lane(l) {
  const head = l.in_flight.find((e) => e.head);
  const gap = Number(head?.nonce) > Number(l.mined_nonce) && !l.in_flight.some((e) => e.nonce === l.mined_nonce);
  const title = [l.chain, ' ', badge(l.role, 'idle'), ' ', explored(l.chain, 'address', l.signer)];
  const balance = l.balance && [
    l.low_funds && badge('low funds', 'bad'),
    ' balance ', h('b', null, coins(l.balance)), ` · ${count(l.mined_nonce)} mined`,
  ];
  return keyed(`${l.chain} ${l.signer}`, card(title, balance,
    h('div', null, l.held_by && note('warn', `Stopped: ${l.held_by}.`),
      l.read_error && note('bad', `The chain cannot be read: ${l.read_error}`)),
    l.in_flight.length > 0 && strip(l, gap),
    gap && note('bad',
      `No transaction holds nonce ${l.mined_nonce}, and all after it wait. The replacer fills such a gap.`),
    !gap && head && blocker(l, head),
    l.waiting.length > 0 && waiting(l),
    l.in_flight.length + l.waiting.length === 0 && h('p.muted', null, 'Nothing in flight, and nothing waits.')));
}

/** @param {any} l @param {boolean} gap No transaction holds the nonce to be mined next. @returns {HTMLElement} */
function strip(l, gap) {
  const cell = (/** @type {any} */ e) => {
    const tone = e.head && !gap ? 'head.warn' : word(e.state) === 'mined' ? 'good' : toneOf(e.state);
    const holder = e.pack_size ? packOf(e) : `${e.transaction_id} of ${e.client}`;
    const lines = [`${word(e.state)} for ${age(e.since)}`, holder, counted(e.attempts, 'attempt'), e.held_by];
    const href = !e.pack_size && mayOpen(e.client) && `#/transactions/${e.transaction_id}`;
    const nonce = h(`${href ? 'a' : 'span'}.nonce.${tone}`, { href, title: lines.join('\n').trim() }, e.nonce ?? '·');
    return keyed(e.transaction_id, h('li', null, nonce));
  };
  const hole = h('li', null, h('span.nonce.head.gap.bad', { title: 'no transaction holds this nonce' }, l.mined_nonce));
  return h('ol.strip', { 'aria-label': 'Nonces in flight' }, l.in_flight.map((e) => [e.head && gap && hole, cell(e)]),
    l.in_flight_omitted > 0 && h('li.muted', null, `and ${count(l.in_flight_omitted)} more`));
}

/** @param {any} entry @returns {string} */
const packOf = (entry) => `a pack of ${counted(entry.pack_size, 'request')}`;

/** @param {any} l @param {any} head @returns {HTMLElement} */
function blocker(l, head) {
  const behind = l.in_flight.filter((e) => Number(e.nonce) > Number(head.nonce)).length;
  return h('p.blocker', null, h('b', null, `Nonce ${head.nonce}`), ` has been ${word(head.state)} for ${age(head.since)}`,
    behind > 0 && `, with ${l.in_flight_omitted > 0 ? 'at least ' : ''}${count(behind)} behind it`,
    head.held_by && `: ${head.held_by}`, '. ',
    head.pack_size ? `It is ${packOf(head)}` : transactionOf(head),
    muted(` · ${counted(head.attempts, 'attempt')}`,
      head.max_fee_per_gas && ` · at most ${gwei(head.max_fee_per_gas)} for each gas`));
}

/** @param {any} l @returns {Child} */
function waiting({ waiting: first, waiting_count: all }) {
  return [
    h('h3', null, `${count(all)} queued for this key`,
      Number(all) > first.length && muted(` · the first ${first.length}`)),
    table(['Transaction', '>Queued for', 'Why'], first.map((e) => [transactionOf(e), age(e.since), e.held_by]),
      first.map((e) => e.transaction_id)),
  ];
}
