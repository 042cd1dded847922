// A transaction's attempts and certificate on a Universal Ledger, which has rounds and no fees.

import { h } from './dom.js';
import { count, counted, word } from './format.js';
import { badge, card, facts, muted, shortened, table } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {string} value @returns {Child} */
const mono = (value) => h('span.mono', null, value);

/** @param {any} a @param {any} outcome @returns {Child} */
function result(a, outcome) {
  if (a.result === 'REVERTED') return badge('failed');
  if (a.result === 'CANCELLED') return badge('final in its place', 'idle');
  return a.result && badge('final', outcome.code === 'MOVED' ? 'good' : 'idle');
}

/** @param {any} tx @returns {Child} */
export function ledgerTries({ attempts, outcome }) {
  return [...Map.groupBy(attempts, (a) => a.try)].map(([number, own]) => card(`Try ${number}`,
    [`sequence number ${own[0].nonce} of `, shortened(own[0].signer)],
    table(['Attempt', 'Digest', 'Sent'], own.map((a) => [
      [word(a.kind), ' ', result(a, outcome)], shortened(a.hash.slice(2)),
      [a.endpoint ? `to ${a.endpoint}` : !a.sent_at && muted('no endpoint has taken it'), a.refusal && h('div', null, badge('refused', 'bad'), ' ', a.refusal)],
    ]))));
}

/** @param {any} certificate @returns {HTMLElement} */
export function ledgerCertificate({ ledger: c, block_number, of_cancellation: cancelled }) {
  if (!c) return card('Certificate', 'on an operator\'s word, with no proof', facts({ 'Paid by round': count(block_number) }));
  return card(cancelled ? 'Certificate of the cancellation' : 'Certificate', 'final', facts({
    Digest: mono(c.transaction_digest_hex), Round: count(c.round_id), Status: `${c.status} ${c.status_message}`, Validator: c.validator_id,
    'Merkle root': mono(c.root_digest_hex), 'Proof of inclusion': `checked, over ${counted(c.path_to_round_root.length, 'level')}`,
  }));
}
