// A transaction's attempts and certificate on a Universal Ledger, which has rounds and no fees.

import { h } from './dom.js';
import { count, counted, short, word } from './format.js';
import { badge, card, facts, muted, table } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {string} value @param {string} [text] @returns {Child} */
const mono = (value, text = value) => h('span.mono', { title: value }, text);

/** @param {any} tx @returns {Child} */
export function ledgerTries({ attempts, certificate }) {
  return [...Map.groupBy(attempts, (a) => a.try)].map(([number, own]) => card(`Try ${number}`,
    [`sequence number ${own[0].nonce} of `, mono(own[0].signer, short(own[0].signer))],
    table(['Attempt', 'Digest', 'Sent'], own.map((a) => [
      [word(a.kind), ' ', a.hash === certificate?.hash && (certificate.status ? badge('final', 'good') : badge('failed'))], mono(a.hash.slice(2), short(a.hash.slice(2))),
      [a.endpoint ? `to ${a.endpoint}` : !a.sent_at && muted('no endpoint has taken it'), a.refusal && h('div', null, badge('refused', 'bad'), ' ', a.refusal)],
    ]))));
}

/** @param {any} certificate @returns {HTMLElement} */
export function ledgerCertificate({ ledger: c, block_number }) {
  if (!c) return card('Certificate', 'on an operator\'s word, with no proof', facts({ 'Paid by round': count(block_number) }));
  return card('Certificate', 'final', facts({
    Digest: mono(c.transaction_digest_hex), Round: count(c.round_id), Status: `${c.status} ${c.status_message}`, Validator: c.validator_id,
    'Merkle root': mono(c.root_digest_hex), 'Proof of inclusion': `checked, over ${counted(c.path_to_round_root.length, 'level')}`,
  }));
}
