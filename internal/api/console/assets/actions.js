// What a person can still do to a transaction, and what came of it.

import { lackedScope, post } from './api.js';
import { short, word } from './format.js';
import { ended } from './outcome.js';
import { action, muted } from './parts.js';

/** @typedef {import('./parts.js').Report} Report */

/** @param {any} tx @param {boolean} hasFees @returns {import('./dom.js').Child} */
export function actions(tx, hasFees) {
  if (ended(tx) || tx.request.raw || tx.client) return null;
  const lacked = lackedScope(tx.request);
  if (lacked) return muted(`Cancelling and speeding up need the scope ${lacked}.`);
  const hurry = `Price ${short(tx.id)} as fast from now on, and replace it if it is pending? `
    + 'Your transactions that hold up its nonce are sped up too. That costs higher fees.';
  return [
    hasFees && word(tx.state) !== 'mined' && action('Speed up', hurry, () => speedUp(tx.id)),
    !tx.cancel_requested && !tx.parent_id && action('Cancel transaction', cancelQuestion(tx), () => cancel(tx.id)),
  ];
}

/** @param {any} tx @returns {string} */
function cancelQuestion({ id, bank, request }) {
  const debit = bank && request.issue && (bank.trace_number
    ? 'Its debit has gone out: the customer is still debited, and is refunded only after that has settled. '
    : 'If its debit goes out first, the customer is still debited, and is refunded later. ');
  return `Cancel ${short(id)}? If it is signed, a cancellation races it, and it may still be paid. `
    + `${debit || ''}This cannot be undone.`;
}

/** @param {string} id @returns {Promise<Report>} */
async function speedUp(id) {
  const tx = await post(`v1/transactions/${id}:speed-up`), futile = tx.hold?.speed_up_futile;
  if (ended(tx)) return ['warn', `Nothing was sped up: it has ended as ${word(tx.state)}.`];
  if (futile) return ['warn', `The speed-up cannot help now: ${futile}.`];
  const others = tx.hold?.transaction_in_front ? ', also for what is in front of it' : '';
  return ['good', `A speed-up is asked for${others}.`];
}

/** @param {string} id @returns {Promise<Report>} */
async function cancel(id) {
  const tx = await post(`v1/transactions/${id}:cancel`), state = word(tx.state);
  if (state === 'cancelled') return [tx.outcome.code === 'NOT_MOVED' ? 'good' : 'warn', tx.outcome.summary];
  // A cancel still stops the retry of what has reverted.
  const reverted = tx.attempts?.some((/** @type {any} */ a) => a.try === tx.attempts.at(-1).try && a.result === 'REVERTED');
  if (ended(tx) || (state === 'mined' && !reverted)) return ['warn', `Too late to cancel. ${tx.outcome.summary}`];
  return ['busy', `A cancellation is asked for. ${tx.outcome.summary}`];
}
