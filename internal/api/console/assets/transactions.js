// Lists and searches the client's transactions.

import { get, may, query, session } from './api.js';
import { h } from './dom.js';
import { exportForm } from './export.js';
import { counted, moment } from './format.js';
import { marks } from './outcome.js';
import { dated, empty, heading, muted, note, onward, table, totalFee, transactionLink } from './parts.js';
import { describe } from './request.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./main.js').Fields} Fields */

const states = ['waiting', 'queued', 'signed', 'pending', 'mined', 'succeeded', 'failed', 'cancelled', 'expired'];
const columns = ['Id', 'State', 'Chain', 'Request', 'Idempotency key', '>Fee', '>Accepted'];

/** @param {Fields} fields @returns {Promise<Child[]>} */
export async function transactions(fields) {
  const body = await get('v1/transactions:search', { query: fields.q, state: fields.state, chain: fields.chain, client: fields.client, page_token: fields.page })
    .then((found) => results(found, fields), (error) => {
      if (error.status !== 400) throw error;
      return h('div', { role: 'alert' }, note('bad', error.message));
    });
  return [heading('Transactions', muted(whose(fields))), form(fields), body, exportForm(fields)];
}

/** @param {Fields} fields @returns {string} */
function whose({ client }) {
  const all = client === '*' || (!client && !session.mesh.scopes.includes('read') && may('read-all'));
  return all ? 'of all clients' : `of the client ${client || session.mesh.client}`;
}

/** @param {Fields} fields @returns {HTMLElement} */
function form(fields) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const hash = `#/transactions${query(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()])))}`;
    if (hash === location.hash) dispatchEvent(new Event('refresh'));
    else location.hash = hash;
  };
  /** @type {(name: string, options: string[]) => HTMLElement} */
  const select = (name, options) => h('select', { id: name, name, 'aria-label': name, onchange: (event) => event.target.form.requestSubmit() },
    h('option', { value: '' }, `Any ${name}`), options.map((option) => h('option', { selected: option === fields[name] && '' }, option)));
  return h('form.search', { role: 'search', onsubmit },
    h('input', { id: 'q', name: 'q', type: 'search', value: fields.q, 'aria-label': 'Search', placeholder: 'Id, idempotency key, hash, address or trace number  ( / )', spellcheck: 'false', autocomplete: 'off' }),
    select('state', states), select('chain', session.mesh.chains.map((chain) => chain.name)),
    may('read-all') && h('input.narrow', { id: 'whose', name: 'client', value: fields.client, 'aria-label': 'Client', placeholder: 'Client, or * for all' }),
    h('button.primary', null, 'Search'));
}

/** @param {any} found @param {Fields} fields @returns {HTMLElement} */
function results(found, fields) {
  const page = found.next_page_token, seen = (Number(fields.seen) || 0) + found.searched, scanned = fields.q && seen > 0;
  const rows = found.transactions.map((tx) => [
    [transactionLink(tx.id), tx.client && h('div.muted', null, tx.client)], marks(tx), tx.chain,
    [describe(tx.chain, tx.request, tx.calls[0]), remark(tx)],
    h('div.clip.key', { title: tx.idempotency_key }, tx.idempotency_key), totalFee(tx), dated(tx.created_at),
  ]);
  const reach = page
    ? `Searched the newest ${counted(seen, 'transaction')}${found.searched_back_to ? `, back to ${moment(found.searched_back_to)}` : ''}. Older ones are not searched yet.`
    : `Searched all ${counted(seen, 'transaction')}${fields.state || fields.chain ? ' that the filters allow' : ''}.`;
  return h('section.card', null,
    rows.length ? table(columns, rows, found.transactions.map((tx) => tx.id)) : nothing(fields, page),
    h('div.foot', null, muted(scanned && reach, scanned && fields.page && ' Newer matches are on the pages before.'),
      onward('transactions', { ...fields, page, seen }, scanned ? 'Search further back' : 'Older')));
}

/** @param {any} tx @returns {Child} */
function remark({ held_by: held, failure, outcome }) {
  const plain = ['MOVED', 'CALLED', 'NOT_MOVED', 'UNDER_WAY'].includes(outcome.code);
  // The sentence starts with what was paid, so its beginning alone would mislead.
  if (!plain) return h('div.muted', null, outcome.summary);
  const text = held || failure?.detail;
  return text && h('div.muted.clip', { title: text }, text);
}

/** @param {Fields} fields @param {string} more @returns {HTMLElement} */
function nothing(fields, more) {
  if (more) return empty('No match so far', 'An id or an idempotency key is found at once. A hash or an address takes a search, which a filter shortens.');
  if (fields.page) return empty('No older match', 'That was the end of the list.');
  if (fields.q || fields.state || fields.chain) return empty('No match', !may('read-all') && 'This key sees only its own client\'s transactions. ', h('a', { href: '#/transactions' }, 'Show them all'));
  return empty('No transactions yet', 'Submit one with POST /v1/transactions, and it appears here. ', h('a', { href: '#/api' }, 'See the API'));
}
