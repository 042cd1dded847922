// What the pages are made of.

import { query, session } from './api.js';
import { h } from './dom.js';
import { age, moment, native, short, word } from './format.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {'good' | 'busy' | 'warn' | 'bad' | 'idle'} Tone */

/** @type {Record<string, Tone>} */
const tones = {
  succeeded: 'good', mined: 'good', delivered: 'good', settled: 'good', refunded: 'good',
  signed: 'busy', pending: 'busy', delivering: 'busy', batched: 'busy', sent: 'busy', cut: 'busy', staged: 'busy',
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

/** @param {Child} title @param {Child} aside @param {...Child} body @returns {HTMLElement} */
export const card = (title, aside, ...body) => h('section.card', null, h('div.top', null, h('h2', null, title), muted(aside)), body);

/** @param {string} title @param {...Child} help @returns {HTMLElement} */
export const empty = (title, ...help) => h('div.empty', null, h('strong', null, title), h('p', null, help));

/** @param {string | undefined} time @returns {Child} */
export const ago = (time) => time && h('time', { datetime: time, title: moment(time) }, age(time), ' ago');

/** @param {string} amount In wei. @returns {Child} */
export const wei = (amount) => amount && h('span.whole', { title: `${amount} wei` }, native(amount));

/** All that a transaction was charged. @param {any} tx @returns {Child} */
export const totalFee = (tx) => Number(tx.total_fee_paid) > 0 && [tx.total_fee_incomplete && 'at least ', wei(tx.total_fee_paid)];

/** @param {string} id @param {string} [text] @returns {HTMLElement} */
export const transactionLink = (id, text = short(id)) => h('a.mono', { href: `#/transactions/${encodeURIComponent(id)}`, title: id }, text);

/**
 * Links to the chain's explorer, if it has one.
 * @param {string} chain @param {'tx' | 'address' | 'block'} kind @param {string} value @param {string} [text] @returns {Child}
 */
export function explored(chain, kind, value, text = value) {
  const href = Object.hasOwn(session.explorers, chain) && `${session.explorers[chain]}/${kind}/${encodeURIComponent(value)}`;
  return value && h(href ? 'a.mono.outside' : 'span.mono', { href, target: href && '_blank', rel: href && 'noreferrer', title: value }, text);
}

/** @param {Record<string, Child> | [string, Child][]} values Those that are empty are left out. @returns {HTMLElement} */
export const facts = (values) => h('dl', null, (Array.isArray(values) ? values : Object.entries(values))
  .map(([name, value]) => (value || value === 0) && [h('dt', null, name), h('dd', null, value)]));

/** @param {string[]} columns One that starts with > holds numbers. @param {Child[][]} rows @returns {HTMLElement} */
export function table(columns, rows) {
  const kinds = columns.map((name) => name[0] === '>' ? '.number' : ''), names = columns.map((name) => name.replace('>', ''));
  return h('div.scroll', null, h('table', null,
    h('thead', null, h('tr', null, names.map((name, i) => h(`th${kinds[i]}`, { scope: 'col' }, name)))),
    h('tbody', null, rows.map((row) => h('tr', null, row.map((cell, i) => h(`td${kinds[i]}`, { 'data-label': names[i] }, cell && h('div', null, cell) || cell)))))));
}

/** @param {string} path @param {Record<string, any>} fields @param {string} text @returns {Child} Nothing unless the fields name a page. */
export const onward = (path, fields, text) => fields.page && h('a.button', { href: `#/${path}${query(fields)}` }, text);

/** @param {Tone} tone @param {string} text */
export function toast(tone, text) {
  const shown = h(`span.note.${tone}`, null, text, h('button.quiet', { onclick: () => shown.remove() }, 'Dismiss'));
  document.querySelector('#toast').replaceChildren(shown);
  if (tone === 'good') setTimeout(() => shown.remove(), 8000);
}

/**
 * A button that asks before it acts.
 * @param {string} label @param {string} question @param {() => Promise<string>} act Says what it did. @returns {HTMLElement}
 */
export function action(label, question, act) {
  const ask = () => {
    const confirm = async () => {
      dialog.close();
      await act().then((done) => toast('good', done), (error) => toast('bad', `${error.message}.`));
      dispatchEvent(new Event('refresh'));
    };
    const dialog = h('dialog', { 'aria-label': label, onclose: () => dialog.remove() }, h('h2', null, label), h('p', null, question),
      h('div.buttons', null, h('button', { autofocus: '', onclick: () => dialog.close() }, 'Go back'), h('button.primary', { onclick: confirm }, label)));
    document.body.append(dialog);
    dialog.showModal();
  };
  return h('button', { onclick: ask }, label);
}
