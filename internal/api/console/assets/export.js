// Saves the movements of a period as a file.

import { get } from './api.js';
import { h } from './dom.js';
import { card, report } from './parts.js';

/** @param {import('./main.js').Fields} fields The list's filters. @returns {HTMLElement} */
export function exportForm({ chain, client }) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const { since, before, format } = Object.fromEntries(new FormData(event.target));
    const midnight = (/** @type {string} */ day) => day && `${day}T00:00:00Z`;
    report('Export', () => save({ chain, client, format, since: midnight(since), before: midnight(before) })
      .then((name) => ['good', `Saved ${name}.`], (error) => ['bad', `Nothing was saved: ${error.message}.`]));
  };
  /** @type {(name: string, label: string) => HTMLElement} */
  const day = (name, label) => h('label', null, `${label} `, h('input', { id: name, name, type: 'date' }));
  return card('Export', 'one row for each movement that ended in the period, in UTC', h('form.search', { onsubmit },
    day('since', 'From'), day('before', 'Before'),
    h('select', { id: 'format', name: 'format', 'aria-label': 'Format' }, h('option', { value: 'csv' }, 'CSV'), h('option', { value: 'jsonl' }, 'JSON lines')),
    h('button', null, 'Export')));
}

/** The page holds one part at a time, since the browser keeps a blob outside it. @param {Record<string, string>} request @returns {Promise<string>} */
async function save(request) {
  // Without the byte-order mark, Excel misreads UTF-8.
  const parts = request.format === 'csv' ? ['\ufeff'] : [];
  let token = '';
  do {
    const part = await get('v1/transactions:export', { ...request, page_token: token });
    parts.push(new Blob([part.text]));
    token = part.next_page_token;
  } while (token);
  const href = URL.createObjectURL(new Blob(parts)), download = `txmesh-movements.${request.format}`;
  h('a', { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return download;
}
