// Lists the tokens that have arrived at watched addresses.

import { get } from './api.js';
import { h } from './dom.js';
import { short } from './format.js';
import { badge, copyable, dated, empty, explored, heading, muted, onward, table, transactionLink } from './parts.js';

/** @param {import('./main.js').Fields} fields @returns {Promise<import('./dom.js').Child[]>} */
export async function deposits({ id, to, page }) {
  const { deposits: found, next_page_token: next } = id
    ? { deposits: [await get(`v1/deposits/${encodeURIComponent(id)}`)] } : await get('v1/deposits', { to, page_token: page });
  const rows = found.map((/** @type {any} */ d) => [
    h('span.mono', null, d.id), [d.chain, h('div.muted', null, d.watch)],
    [explored(d.chain, 'address', d.from, short(d.from)), ' ', d.own && badge('own')],
    copyable(h('a.mono', { href: `#/deposits?to=${d.to}`, title: d.to }, short(d.to)), d.to),
    h('b', null, `${d.amount} ${d.token}`), d.remaining,
    d.redeem_ids.map((/** @type {string} */ redeem) => h('div', null, transactionLink(redeem))),
    [explored(d.chain, 'tx', d.hash, short(d.hash)), h('div', null, dated(d.mined_at))],
  ]);
  const ids = found.map((/** @type {any} */ d) => d.id);
  return [
    heading('Deposits', muted(to ? `at ${to}` : 'in final blocks')),
    h('section.card', null,
      rows.length ? table(['Id', 'Chain', 'From', 'To', '>Amount', '>Remaining', 'Redeems', 'Transaction'], rows, ids)
        : empty('No deposits', 'Tokens show up here once they are final at an address that the settings name under deposits. Plain coins are not watched.'),
      h('div.foot', null, onward('deposits', { to, page: next }, 'Older'))),
  ];
}
