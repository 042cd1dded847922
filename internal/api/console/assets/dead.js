// The messages that could not be handled.

import { get, post } from './api.js';
import { h } from './dom.js';
import { count, counted } from './format.js';
import { action, dated, empty, heading, muted, onward, table } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

const columns = ['Sequence', 'From', 'Cause', 'Message', '>Stored', ''];

/** @param {import('./main.js').Fields} fields @returns {Promise<Child[]>} */
export async function deadLetters({ page }) {
  const { dead_letters: letters, next_page_token: next, total } = await get('v1/dead-letters', { page_token: page });
  return [
    heading('Dead letters', muted(`${count(total)}, oldest first`)),
    h('section.card', null, letters.length ? table(columns, letters.map(letter), letters.map((l) => l.sequence))
      : empty(page ? 'No later dead letters' : 'No dead letters', 'A message that a service cannot handle lands here with its cause. An outage puts nothing here.'),
    h('div.foot', null, onward('dead-letters', { page: next }, 'Later'))),
  ];
}

/** @param {any} l @returns {Child[]} */
const letter = (l) => [
  l.sequence, h('span.mono', null, l.subject), l.cause,
  [l.data && h('pre', null, l.data), (l.size_bytes > 1024 || !l.data) && muted(`${counted(l.size_bytes, 'byte')} in all`)],
  dated(l.at),
  l.redrivable ? action('Redrive', `Have dead letter ${l.sequence} handled again? That cannot pay twice. If its cause is not mended, it comes back here.`,
    () => redrive(l.sequence)) : muted('from no queue'),
];

/** @param {string} sequence @returns {Promise<import('./parts.js').Report>} */
async function redrive(sequence) {
  const { subject } = await post(`v1/dead-letters/${sequence}:redrive`);
  return ['good', `Dead letter ${sequence} is put on ${subject}.`];
}
