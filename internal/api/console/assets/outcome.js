// Shows whether a transaction's money moved, and what it waits for.

import { h } from './dom.js';
import { word } from './format.js';
import { badge, muted, note, toneOf, transactionLink } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./parts.js').Tone} Tone */

/** @type {Record<string, Tone>} */
const tones = {
  UNDER_WAY: 'busy', MOVED: 'good', CALLED: 'good', NOT_MOVED: 'idle', UNKNOWN: 'bad', DOLLARS_DUE: 'busy',
  REFUND_DUE: 'warn', REFUNDED: 'idle', UNDOING: 'warn', UNDONE: 'idle', SHORTFALL: 'bad',
};

/** @type {Record<string, string>} */
const labels = { UNKNOWN: 'may have moved', UNDOING: 'being undone' };

/** @param {string} code @returns {Tone} */
const toneOfOutcome = (code) => tones[code] ?? 'warn';

/** @param {any} tx @returns {boolean} */
export const ended = (tx) => ['succeeded', 'failed', 'cancelled', 'expired'].includes(word(tx.state));

/** @param {string} code @returns {HTMLElement} */
export const outcomeBadge = (code) => badge(labels[code] ?? code, toneOfOutcome(code));

/** The state and the outcome. A success is green only while it stands. @param {any} tx @returns {HTMLElement} */
export function marks({ state, hold, outcome: { code }, parent_id: parent }) {
  return h('span.marks', null,
    badge(state, word(state) === 'succeeded' ? toneOfOutcome(code) : toneOf(state)), ' ',
    code !== 'UNDER_WAY' && outcomeBadge(code), ' ',
    hold && !hold.routine && [badge('held', 'warn'), ' '],
    parent && badge('undoes a return', 'warn'));
}

/** @param {any} tx @returns {HTMLElement} */
export const verdict = ({ outcome }) => h(`p.note.verdict.${toneOfOutcome(outcome.code)}`, null, outcome.summary);

/** @param {any} tx @returns {Child} */
export function wait({ hold, held_by: why }) {
  return hold && note(hold.routine ? 'busy' : 'warn', h('b', null, hold.routine ? 'Waiting:' : 'Held:'), ` ${why}. `,
    hold.transaction_in_front && ['In front of it: ', transactionLink(hold.transaction_in_front), ' '],
    muted(hold.code));
}
