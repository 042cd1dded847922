// The inbox of an approver: other clients' transactions that wait for an answer.

import { get, post, session } from './api.js';
import { h } from './dom.js';
import { moment, short } from './format.js';
import { action, ago, card, empty, facts, heading, keyed, muted, onward } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {import('./main.js').Fields} fields @returns {Promise<Child[]>} */
export async function approvals({ page }) {
  const { approvals: waiting, next_page_token: next } = await get('v1/approvals', { page_token: page });
  return [
    heading('Approvals', muted('oldest first')),
    waiting.length ? waiting.map((item) => keyed(item.transaction.id, pending(item)))
      : h('section.card', null, empty('Nothing waits for approval', 'A request above the threshold of a rule shows up here.')),
    h('div.foot', null, onward('approvals', { page: next }, 'Later')),
  ];
}

/** @param {any} approval @returns {string} */
export const approvers = ({ approvals: given, required }) =>
  `${given.length} of ${required}${given.length ? `, by ${given.map((/** @type {any} */ vote) => vote.client).join(', ')}` : ''}`;

/** @param {any} item @returns {HTMLElement} */
function pending({ transaction: tx, client, effects }) {
  const { request, approval } = tx, metadata = Object.entries(request.metadata);
  return card(h('span.mono', null, tx.id), ago(tx.created_at),
    h('ul', null, effects.map((/** @type {string} */ effect) => h('li', null, effect))),
    facts([
      ['Client', client], ['Chain', tx.chain], ['Idempotency key', tx.idempotency_key],
      ['Bank account', (request.issue ?? request.redeem)?.bank_account], ['Rule', approval.rule], ['Approved', approvers(approval)],
      ['Expires', approval.expires_at && moment(approval.expires_at)],
      ...metadata.map(([name, value]) => [`Metadata: ${name}`, value]),
    ]),
    h('div.buttons', null, answers(tx, client, effects)));
}

/** @param {any} tx @param {string} client @param {string[]} effects @returns {Child} */
function answers(tx, client, effects) {
  const me = session.mesh.client, what = `${short(tx.id)} of ${client}: ${effects.join('; ')}`;
  if (client === me) return muted('It is your own client\'s, so another must answer.');
  /** @type {(verb: string) => Promise<any>} */
  const answer = (verb) => post(`v1/transactions/${tx.id}:${verb}`, { digest: tx.approval.digest });
  const approved = tx.approval.approvals.some((/** @type {any} */ vote) => vote.client === me);
  return [
    approved ? muted('You have approved it.') : action('Approve', `Approve ${what}? With the last approval it is paid.`,
      async () => ['good', `Approved. It has ${approvers((await answer('approve')).approval)}.`]),
    action('Reject', `Reject ${what}? This cannot be undone.`,
      async () => ['good', `It is rejected by ${(await answer('reject')).approval.rejection.client}.`]),
  ];
}
