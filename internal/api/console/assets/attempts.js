// A transaction's attempts, certificate and events on an EVM chain.

import { h } from './dom.js';
import { count, counted, gwei, short, word } from './format.js';
import { badge, card, coins, explored, facts, muted, table } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {any} tx @returns {Child} */
export function tries(tx) {
  return [...Map.groupBy(tx.attempts, (a) => a.try)].map(([number, own]) => {
    const { nonce, signer, pack_size: packSize } = own[0];
    const aside = [
      packSize > 0 && `in a pack of ${counted(packSize, 'request')} · `,
      `nonce ${nonce} of `, explored(tx.chain, 'address', signer, short(signer)),
    ];
    const columns = packSize > 0 ? ['>The pack\'s gas limit', '>Its share of the fee'] : ['>Gas limit', '>Fee'];
    return card(`Try ${number}`, aside, table(['Attempt', 'Hash', '>Max fee per gas', '>Tip', ...columns, 'Sent'],
      own.map((a) => attempt(tx, a))));
  });
}

/** @param {any} tx @param {any} a @returns {Child[]} */
const attempt = (tx, a) => [
  [word(a.kind), ' ', result(tx, a)], explored(tx.chain, 'tx', a.hash, short(a.hash)),
  gwei(a.max_fee_per_gas), a.max_priority_fee_per_gas && gwei(a.max_priority_fee_per_gas), count(a.gas_limit),
  coins(a.fee_paid),
  [
    a.sent_at ? [`at block ${count(a.sent_at_block)}`, muted(` to ${a.endpoint}`)] : muted('no node has taken it'),
    a.refusal && h('div', null, badge('refused', 'bad'), ' ', a.refusal),
  ],
];

/** It is green only while its payment stands. @param {any} tx @param {any} a @returns {Child} */
function result(tx, a) {
  if (a.result === 'REVERTED') return badge('reverted', 'bad');
  if (a.result === 'CANCELLED') return badge('mined in its place', 'idle');
  return a.result && badge('mined', { MOVED: 'good', CALLED: 'good', UNDER_WAY: 'busy' }[tx.outcome.code] ?? 'idle');
}

/** @param {any} tx @returns {HTMLElement} */
export function certificate({ chain, certificate: c }) {
  const ending = c.of_cancellation ? 'final; it paid nobody' : c.status ? 'final' : 'final, and reverted';
  return card(c.of_cancellation ? 'Certificate of the cancellation' : 'Certificate', ending, facts({
    Hash: explored(chain, 'tx', c.hash),
    Block: explored(chain, 'block', c.block_number),
    'Block hash': h('span.mono', null, c.block_hash),
    Gas: c.effective_gas_price && `${count(c.gas_used)} at ${gwei(c.effective_gas_price)}`,
    Contract: explored(chain, 'address', c.contract_address),
  }));
}

/** @param {any} tx @returns {Child} */
export function events({ chain, certificate: c }) {
  if (!c?.events.length && !c?.events_omitted) return null;
  const aside = c.events_omitted > 0 ? `${count(c.events_omitted)} more are left out` : 'amounts are in base units';
  return card('Events', aside, table(['Event', 'Contract', 'Arguments'], c.events.map((e) => [
    e.name || muted('not in any known ABI'), explored(chain, 'address', e.address, short(e.address)),
    decoded(e.name ? e.args : undecoded(e)),
  ])));
}

/** @param {any} event @returns {Record<string, string>} */
const undecoded = ({ topics, data }) => ({ ...Object.fromEntries(topics.map((t, i) => [`topic ${i}`, t])), data });

/** @param {Record<string, string>} args @returns {HTMLElement} */
export const decoded = (args) => h('div.mono', null,
  facts(Object.entries(args).map(([name, value]) => [name, value || '""'])));
