// The NACHA files for the bank.

import { get } from './api.js';
import { h } from './dom.js';
import { count, dollars } from './format.js';
import { outcomeBadge } from './outcome.js';
import { badge, card, dated, empty, heading, muted, note, onward, table, transactionOf } from './parts.js';

/** @param {import('./main.js').Fields} fields @returns {Promise<import('./dom.js').Child[]>} */
export async function bank({ page }) {
  const answer = await get('v1/bank-files', { page_token: page }), { files, next_page_token: next } = answer;
  return [
    heading('Bank files', muted('newest first')),
    answer.held_by && note('warn', h('b', null, 'Stopped:'), ` ${answer.held_by}.`),
    files.filter((f) => f.state === 'BANK_FILE_STATE_UNKNOWN').map((f) =>
      note('bad', `Ask the bank whether it has ${f.name}. If so, run: txmesh bank confirm ${f.name}. If not: txmesh bank resend ${f.name}`)),
    files.filter((f) => f.state === 'BANK_FILE_STATE_UNACKNOWLEDGED').map((f) =>
      note('warn', `Nothing shows yet that the bank has ${f.name}, so no hold has started for its entries.`)),
    h('section.card', null, files.length ? table(['File', 'State', '>Entries', '>Debits', '>Credits', '>Cut', '>Delivered'], files.map((f) => [
      h('span.mono', null, f.name), badge(f.state), count(f.entries), dollars(f.debit_cents), dollars(f.credit_cents),
      dated(f.cut_at), dated(f.delivered_at),
    ])) : empty('No bank files', 'One is cut after an issue or a redeem names a bank_account.'),
    h('div.foot', null, onward('bank', { page: next }, 'Older'))),
    answer.returns_error && note('bad', `The returns cannot be listed: ${answer.returns_error}`),
    answer.returns.length > 0 && returns(answer.returns),
  ];
}

/** @param {any[]} all @returns {HTMLElement} */
const returns = (all) => card('Returns', 'of the newest transactions that have one, of all clients',
  table(['Transaction', 'Outcome', '>Amount', 'Return', 'File', 'Trace number'], all.map((r) => [
    transactionOf(r), outcomeBadge(r.outcome), dollars(r.cents), `${r.return_code} ${r.return_reason}`,
    h('span.mono', null, r.file), r.trace_number,
  ]), all.map((r) => r.transaction_id)));
