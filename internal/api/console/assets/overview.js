// The whole mesh at a glance: what needs a person comes first.

import { get, query } from './api.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { age, count, counted, native, rounded, span } from './format.js';
import { ago, badge, card, heading, muted, note, shortened, table } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

/** Who takes each step, in the order that a transaction meets them. */
const steps = Object.entries({
  wait: 'after, approval, bank', plan: 'orchestrator', sign: 'signer', send: 'sender', mine: 'chain',
  replace: 'replacer', finalize: 'pending-watcher', settle: 'orchestrator',
});

/** @param {(string | number)[]} counts @returns {number} */
const sum = (counts) => counts.reduce((total, n) => total + Number(n), 0);

/** @param {import('./main.js').Fields} fields @returns {Promise<Child[]>} */
export async function overview({ chain }) {
  const [all, { alerts }] = await Promise.all([get('v1/overview', { chain }), get('v1/alerts')]);
  const shown = all.chains.find((c) => c.name === all.chain), dead = Number(all.dead_letters);
  const live = (/** @type {any} */ c) => sum(Object.values(c.steps));
  return [
    heading('Overview', alerts.length ? badge(counted(alerts.length, 'open alert'), 'bad') : badge('no open alerts', 'good'),
      dead > 0 && h('a.badge.warn', { href: '#/dead-letters' }, counted(dead, 'dead letter')),
      h('div.tabs', { role: 'group', 'aria-label': 'Chain' }, all.chains.map((c) =>
        h('a', { href: `#/overview${query({ chain: c.name })}`, 'aria-current': c === shown && 'true' }, c.name,
          live(c) > 0 && muted(` ${count(live(c))} under way`))))),
    h('div', null, alerts.length > 0 && card('Open alerts', 'all chains', alerts.map(alert)),
      all.catching_up && note('warn', 'Still counting, so the latest figures are too low.')),
    h('div.charts', null, charts(all)),
    pipeline(shown),
    h('div.columns.narrow-first', null,
      card(`Under way on ${shown.name}`, 'all clients', table(['State', '>Count', '>Longest wait'], shown.live.map((s) => [badge(s.state), count(s.count), s.since && age(s.since)]))),
      card('Endpoints', 'as this gateway sees them', table(['Chain', 'Endpoint', 'Health', '>Behind', '>Chain\'s head'], all.chains.flatMap((c) => c.endpoints.map((e) => [
        c.name, [e.name, e.region !== e.name && muted(` ${e.region}`)], e.trouble ? [badge('unhealthy', 'bad'), ' ', e.trouble] : badge('healthy', 'good'),
        e.lag_unknown ? 'unknown' : count(e.lag_blocks), c.head ? count(c.head) : 'unknown',
      ]))))),
  ];
}

/** @param {any} chain @returns {HTMLElement} */
function pipeline({ name, steps: counts, queues }) {
  const prompts = Object.entries(queues).filter(([, n]) => Number(n) > 0).map(([queue, n]) => `${queue} ${count(n)}`);
  return card(`Pipeline on ${name}`, 'transactions, by what they wait for',
    h('ol.pipeline', null, steps.map(([step, who]) => h('li', null, muted(who),
      h(Number(counts[step]) ? 'div.depth.busy' : 'div.depth', null, h('strong', null, count(counts[step])),
        step === 'wait' ? 'waiting' : `to ${step}`)))),
    h('div.foot', null, muted(prompts.length > 0 && `Prompts in the queues: ${prompts.join(', ')}`)));
}

/** @param {any} a @returns {HTMLElement} */
const alert = (a) => h('div.alert', { 'data-key': a.id },
  h('div', null, badge(a.kind, 'bad'), ' ', a.chain, ' ',
    a.subject.startsWith('0x') ? shortened(a.subject) : h('span.mono', null, a.subject), ' ',
    muted(ago(a.raised_at), a.updated_at && [' · updated ', ago(a.updated_at)],
      a.count > 1 && ` · raised ${a.count} times`, ` · id ${a.id}`)),
  h('p', null, a.cause), h('p.muted', null, a.remedy));

/** @param {any} all @returns {HTMLElement[]} */
function charts({ intervals, interval_seconds: step }) {
  const starts = intervals.map((i) => i.start), latest = intervals.findLast((i) => i.sampled);
  const rate = (/** @type {string} */ name) => intervals.map((i) => i[name] / step);
  const sampled = (/** @type {string} */ name) => intervals.map((i) => i.sampled ? Number(i[name]) : null);
  const total = (/** @type {string} */ name) => count(sum(intervals.map((i) => i[name])));
  const caption = latest ? `median of ${latest.sampled} at ${latest.start.slice(11, 19)}` : 'nothing has succeeded in 10 min';
  return [
    chart({
      title: 'Throughput', figure: total('succeeded'), caption: `succeeded in 10 min, ${total('unsuccessful')} did not`, starts, format: (n) => `${rounded(n)}/s`,
      series: [
        { name: 'succeeded', tone: 'good', bars: true, values: rate('succeeded') }, { name: 'did not', tone: 'bad', bars: true, values: rate('unsuccessful') },
        { name: 'accepted', tone: 'busy', values: rate('accepted').map((n) => n || null) },
      ],
    }),
    chart({
      title: 'Latency to final', figure: latest ? span(latest.median_seconds) : '–', caption, starts, format: span,
      series: [{ name: 'median', tone: 'busy', values: sampled('median_seconds') }, { name: 'slowest', tone: 'idle', values: sampled('slowest_seconds') }],
    }),
    chart({
      title: 'Fee per transaction', figure: latest ? native(latest.median_fee) : '–', caption, starts, format: native,
      series: [{ name: 'median', tone: 'busy', values: sampled('median_fee') }, { name: 'highest', tone: 'idle', values: sampled('highest_fee') }],
    }),
  ];
}
