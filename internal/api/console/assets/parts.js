// What the pages are made of.

import { may, query, session } from './api.js';
import { h } from './dom.js';
import { age, ether, moment, short, word } from './format.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {'good' | 'busy' | 'warn' | 'bad' | 'idle'} Tone */
/** @typedef {[Tone, string]} Report What came of an action. */

/** @type {Record<string, Tone>} */
const tones = {
  succeeded: 'good', delivered: 'good', settled: 'good', refunded: 'good',
  signed: 'busy', pending: 'busy', mined: 'busy', delivering: 'busy',
  batched: 'busy', sent: 'busy', cut: 'busy', staged: 'busy',
  waiting: 'warn', refunding: 'warn', unacknowledged: 'warn',
  rejected: 'bad', failed: 'bad', parked: 'bad', returned: 'bad', 'refund returned': 'bad', unknown: 'bad',
};

/** @param {string} state @returns {Tone} */
export const toneOf = (state) => tones[word(state)] ?? 'idle';

/** @param {string} state @param {Tone} [tone] @returns {HTMLElement} */
export const badge = (state, tone = toneOf(state)) => h(`span.badge.${tone}`, null, word(state));

/** @param {...Child} text @returns {HTMLElement} */
export const muted = (...text) => h('span.muted', null, text);

/** @param {Tone} tone @param {...Child} text @returns {HTMLElement} */
export const note = (tone, ...text) => h(`p.note.${tone}`, null, text);

/** @param {Child} title @param {...Child} beside @returns {HTMLElement} */
export const heading = (title, ...beside) => h('div.heading', null, h('h1', null, title), beside);

/**
 * Says what an element stands for, so that a refresh never turns it into another under the focus.
 * @param {string} key @param {HTMLElement} element @returns {HTMLElement}
 */
export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

/** @param {Child} title @param {Child} aside @param {...Child} body @returns {HTMLElement} */
export const card = (title, aside, ...body) => h('section.card', { 'data-key': typeof title === 'string' && title },
  h('div.top', null, h('h2', null, title), muted(aside)), body);

/** @param {string} title @param {...Child} help @returns {HTMLElement} */
export const empty = (title, ...help) => h('div.empty', null, h('strong', null, title), h('p', null, help));

/** @param {string | undefined} time @returns {Child} */
export const ago = (time) => time && h('time', { datetime: time, title: moment(time) }, age(time), ' ago');

/** @param {string | undefined} time @returns {Child} */
export const dated = (time) => time && [h('time', { datetime: time }, moment(time)), h('div.muted', null, ago(time))];

/** @param {string} amount In wei. @returns {Child} */
export const coins = (amount) => amount && h('span', { title: `${amount} wei` }, ether(amount));

/** All that a transaction was charged. @param {any} tx @returns {Child} */
export const totalFee = (tx) => Number(tx.total_fee_paid) > 0
  && [tx.total_fee_incomplete && 'at least ', coins(tx.total_fee_paid)];

/** A page that is not served over TLS has no clipboard. @param {string} value @returns {HTMLElement} */
export function copier(value) {
  const onclick = async () => {
    try {
      await navigator.clipboard.writeText(value);
      toast('good', `Copied ${value}`);
    } catch {
      toast('idle', `Select it to copy it: ${value}`);
    }
  };
  return keyed(value, h('button.copy', { type: 'button', 'aria-label': `Copy ${value}`, title: 'Copy', onclick }));
}

/** @param {HTMLElement} shown @param {string} value All of it. @returns {HTMLElement} */
export const copyable = (shown, value) => shown.textContent === value ? shown
  : h('span.whole', null, shown, copier(value));

/** @param {string} value @returns {HTMLElement} */
export const shortened = (value) => copyable(h('span.mono', { title: value }, short(value)), value);

/** @param {string} id @returns {HTMLElement} */
export const transactionLink = (id) => copyable(
  h('a.mono', { href: `#/transactions/${encodeURIComponent(id)}`, title: id }, short(id)), id);

/** @param {string} client @returns {boolean} Whether the key may read that client's transactions. */
export const mayOpen = (client) => may('read-all') || (may('read') && client === session.mesh.client);

/** Names a transaction that may be any client's. @param {any} entry @returns {Child} */
export const transactionOf = ({ transaction_id: id, client }) => [
  mayOpen(client) ? transactionLink(id) : shortened(id), client !== session.mesh.client && muted(` of ${client}`),
];

/**
 * Links to the chain's explorer, if it has one.
 * @param {string} chain @param {'tx' | 'address' | 'block'} kind @param {string} value @param {string} [text] @returns {Child}
 */
export function explored(chain, kind, value, text = value) {
  const href = Object.hasOwn(session.explorers, chain) && `${session.explorers[chain]}/${kind}/${encodeURIComponent(value)}`;
  const attributes = { href, target: href && '_blank', rel: href && 'noreferrer', title: value };
  return value && copyable(h(href ? 'a.mono.outside' : 'span.mono', attributes, text), value);
}

/** @param {Record<string, Child> | [string, Child][]} values Those that are empty are left out. @returns {HTMLElement} */
export const facts = (values) => h('dl', null, (Array.isArray(values) ? values : Object.entries(values))
  .map(([name, value]) => (value || value === 0) && [h('dt', null, name), h('dd', null, value)]));

/**
 * @param {string[]} columns One that starts with > holds numbers. @param {Child[][]} rows
 * @param {string[]} [keys] What each row stands for, where rows come and go. @returns {HTMLElement}
 */
export function table(columns, rows, keys = []) {
  const kinds = columns.map((name) => name[0] === '>' ? '.number' : ''), names = columns.map((name) => name.replace('>', ''));
  return h('div.scroll', null, h('table', null,
    h('thead', null, h('tr', null, names.map((name, i) => h(`th${kinds[i]}`, { scope: 'col' }, name)))),
    h('tbody', null, rows.map((row, n) => h('tr', { 'data-key': keys[n] },
      row.map((cell, i) => h(`td${kinds[i]}`, { 'data-label': names[i] }, cell && h('div', null, cell) || cell)))))));
}

/** @param {string} path @param {Record<string, any>} fields @param {string} text @returns {Child} Nothing unless the fields name a page. */
export const onward = (path, fields, text) => fields.page && h('a.button', { href: `#/${path}${query(fields)}` }, text);

/** @param {Tone} tone @param {string} text */
export function toast(tone, text) {
  const shown = h(`span.note.${tone}`, null, text, h('button.quiet', { onclick: () => shown.remove() }, 'Dismiss'));
  document.querySelector('#toast').replaceChildren(shown);
  if (tone === 'good' || tone === 'busy') setTimeout(() => shown.remove(), 8000);
}

/** A question is about the page that it was asked on. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.remove();
}

/**
 * Does something, and tells what came of it. On another page only a failure is told, with what it was about.
 * @param {string} subject @param {() => Promise<Report>} act
 */
export async function report(subject, act) {
  const page = location.hash;
  const [tone, text] = await act().catch((error) => ['bad', `${error.message}.`]);
  if (location.hash === page) toast(tone, text);
  else if (tone === 'bad') toast(tone, `${subject} on ${page.slice(2)}: ${text}`);
}

/**
 * A button that asks before it acts.
 * @param {string} label @param {string} question @param {() => Promise<Report>} act @returns {HTMLElement}
 */
export function action(label, question, act) {
  const ask = () => {
    const confirm = async () => {
      dialog.close();
      await report(label, act);
      dispatchEvent(new Event('refresh'));
    };
    const dialog = h('dialog', { 'aria-label': label, onclose: () => dialog.remove() },
      h('h2', null, label), h('p', null, question),
      h('div.buttons', null,
        h('button', { autofocus: '', onclick: () => dialog.close() }, 'Go back'),
        h('button.primary', { onclick: confirm }, label)));
    document.body.append(dialog);
    dialog.showModal();
  };
  return keyed(label, h('button', { onclick: ask }, label));
}
