// Chooses the page that the address names, and keeps it current while it can be seen.

import { hasKey, joinTabs, may, redeem, session, signIn, signOut, signOutEverywhere } from './api.js';
import { approvals } from './approvals.js';
import { bank } from './bank.js';
import { deadLetters } from './dead.js';
import { deposits } from './deposits.js';
import { h, nodes, patch } from './dom.js';
import { moment } from './format.js';
import { lanes } from './lanes.js';
import { overview } from './overview.js';
import { closeDialogs, empty, heading, note } from './parts.js';
import { reference } from './reference.js';
import { relayer } from './relayer.js';
import { transaction } from './transaction.js';
import { transactions } from './transactions.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {Record<string, string>} Fields The query after the page's name. */
/** @typedef {{title: string, scope?: string, draw: (fields: Fields) => Promise<Child[]>, still?: (fields: Fields) => boolean}} Page */

/** @type {Map<string, Page>} */
const pages = new Map([
  ['overview', { title: 'Overview', scope: 'admin', draw: overview }],
  // A search is too much work to repeat unasked.
  ['transactions', { title: 'Transactions', scope: 'read', draw: transactions, still: (fields) => Boolean(fields.q || fields.page) }],
  ['deposits', { title: 'Deposits', scope: 'read', draw: deposits }],
  ['approvals', { title: 'Approvals', scope: 'approve', draw: approvals }],
  ['lanes', { title: 'Lanes', scope: 'admin', draw: lanes }],
  ['relayer', { title: 'Relayer', scope: 'admin', draw: relayer }],
  ['bank', { title: 'Bank files', scope: 'admin', draw: bank }],
  ['dead-letters', { title: 'Dead letters', scope: 'admin', draw: deadLetters }],
  ['api', { title: 'API', draw: reference, still: () => true }],
]);

const refreshMs = 2500;
// A gateway waits five seconds for a node, so one that takes longer than this is in trouble itself.
const patienceMs = 6000;
const [main, nav, stale, client, theme, leave, skip] = ['main', 'nav', '#stale', '#client', '#theme', '#sign-out', '#skip'].map((s) => document.querySelector(s));

// Only the latest turn may draw, since answers come in any order.
let turn = 0;
// A refresh fell due while the tab was hidden.
let overdue = false;
/** What main shows, and since when. @type {{hash: string, at: string} | null} */
let drawn = null;

/** @param {string} [current] */
function frame(current) {
  patch(nav, [...pages].filter(([, page]) => session.mesh && (!page.scope || may(page.scope)))
    .map(([name, page]) => h('a', { href: `#/${name}`, 'aria-current': name === current && 'page' }, page.title)));
  client.textContent = session.mesh?.client ?? '';
  leave.hidden = !session.mesh;
}

function leavePage() {
  closeDialogs();
  stale.textContent = document.querySelector('#toast').textContent = '';
}

/** @param {string} problem @param {string} hash The page that is wanted. */
function warn(problem, hash) {
  const shown = drawn?.hash === hash && drawn.at;
  stale.textContent = shown ? `${problem}. This is as of ${moment(drawn.at)}; trying again.` : `${problem}.`;
}

/** @param {string} [problem] */
function askForKey(problem) {
  turn++;
  signOut();
  frame();
  drawn = null;
  leavePage();
  document.title = 'Sign in · txmesh';
  const input = h('input', { id: 'key', type: 'password', required: '', autocomplete: 'current-password', placeholder: 'txm_…' });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    signIn(input.value.trim()).then(show, (error) => askForKey(error.message));
  };
  main.replaceChildren(h('form.card.sign-in', { onsubmit }, h('h1', null, 'Sign in'),
    problem && h('div', { role: 'alert' }, note('bad', `${problem}.`)),
    h('label', { for: 'key' }, 'API key'), input, h('button.primary', null, 'Sign in'),
    h('p.muted', null, 'The key stays in the console\'s tabs until you close them or sign out. To make one:'),
    h('pre', null, 'txmesh api-keys create --client NAME --scope read,submit,admin')));
  input.focus();
}

/** @param {string} name @param {string | undefined} id @returns {Page} */
function find(name, id) {
  const page = id === undefined ? pages.get(name) : name === 'transactions' && { title: 'Transaction', scope: 'read', draw: () => transaction(id) };
  /** @type {(title: string, ...help: Child[]) => Page} */
  const sorry = (title, ...help) => ({ title, still: () => true, draw: async () => [heading(title), h('div.card', null, empty(...help))] });
  if (!page) return sorry('Not found', 'The console has no such page', h('a', { href: '#/' }, 'Go to the start'));
  if (!page.scope || may(page.scope)) return page;
  return sorry(page.title, `This page needs the scope ${page.scope}`, `Your key has ${session.mesh.scopes.join(', ')}. Sign out, and sign in with another.`);
}

async function show() {
  const mine = ++turn, hash = location.hash, [, path, search] = hash.match(/^#?\/?([^?]*)\??(.*)/), [first, id] = path.split('/');
  const fields = Object.fromEntries(new URLSearchParams(search));
  if (first === 'sign-in') {
    history.replaceState(null, '', '#/');
    return redeem(id ?? '').then(show, (error) => hasKey() ? show() : askForKey(error.message));
  }
  if (!hasKey()) return askForKey();
  const focus = document.activeElement;
  let content, again = true;
  main.ariaBusy = String(drawn?.hash !== hash);
  const watchdog = setTimeout(() => mine === turn && warn('The gateway is not answering', hash), patienceMs);
  try {
    if (!session.mesh) await signIn();
    const name = first || (may('admin') ? 'overview' : may('approve') ? 'approvals' : may('read') ? 'transactions' : 'api'), page = find(name, id);
    if (mine !== turn) return;
    frame(name);
    document.title = `${page.title} · txmesh`;
    content = await page.draw(fields);
    again = !page.still?.(fields);
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return askForKey(error.message);
    // In an outage the last figures are worth more than a blank page, as long as they are called old.
    if (drawn?.hash === hash && drawn.at) warn(error.message, hash);
    else {
      leavePage();
      again = ![400, 403, 404].includes(error.status);
      main.replaceChildren(h('div.card', { role: 'alert' }, empty(error.message, again ? 'Trying again.' : h('a', { href: '#/' }, 'Go to the start'))));
      drawn = { hash, at: '' };
    }
  } finally {
    clearTimeout(watchdog);
  }
  if (mine !== turn) return;
  main.ariaBusy = 'false';
  if (content) draw(hash, content, focus);
  if (again) setTimeout(() => mine === turn && !(overdue = document.hidden) && show(), refreshMs);
}

/** @param {string} hash @param {Child[]} content @param {Element} focus Where that was when the page was asked for. */
function draw(hash, content, focus) {
  if (drawn?.hash === hash) patch(main, nodes(content));
  else {
    // The old page could still be used while this one loaded.
    closeDialogs();
    // A filter that was just changed keeps the focus.
    const focused = main.contains(document.activeElement) && document.activeElement.id;
    main.replaceChildren(...nodes(content));
    // A slow page must not take the focus from where a person has put it meanwhile.
    if ([focus, document.body].includes(document.activeElement)) (focused && document.getElementById(focused) || main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  drawn = { hash, at: new Date().toISOString() };
  stale.textContent = '';
}

/** @param {string} chosen */
function setTheme(chosen) {
  localStorage.setItem('txmesh-theme', document.documentElement.dataset.theme = chosen);
  theme.textContent = `Theme: ${chosen}`;
}

setTheme(localStorage.getItem('txmesh-theme') ?? 'auto');
theme.onclick = () => setTheme({ auto: 'dark', dark: 'light' }[document.documentElement.dataset.theme] ?? 'auto');
leave.onclick = () => {
  signOutEverywhere();
  askForKey();
};
skip.onclick = () => main.focus();
addEventListener('hashchange', () => {
  leavePage();
  show();
});
addEventListener('refresh', show);
document.addEventListener('visibilitychange', () => {
  if (document.hidden || !overdue) return;
  overdue = false;
  show();
});
addEventListener('keydown', async (event) => {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || !session.mesh || event.target.closest('input, select, dialog')) return;
  event.preventDefault();
  if (!document.querySelector('#q')) {
    history.pushState(null, '', '#/transactions');
    leavePage();
    await show();
  }
  document.querySelector('#q')?.select();
});
joinTabs(show);
show();
