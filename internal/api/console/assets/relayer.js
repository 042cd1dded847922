// How far each relayer has read, and the messages that are not delivered.

import { get, may, post } from './api.js';
import { h } from './dom.js';
import { count, counted, short, word } from './format.js';
import { action, badge, card, dated, empty, explored, heading, muted, onward, shortened, table } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

const range = (/** @type {any} */ r) => `${count(r.from_block)} to ${count(r.to_block)}`;
const address = (/** @type {string} */ chain, /** @type {string} */ a) => /^0x0+$/.test(a) ? 'all' : explored(chain, 'address', a, short(a));

/** @param {import('./main.js').Fields} fields @returns {Promise<Child[]>} */
export async function relayer({ state, page }) {
  const [{ relayers, backfills }, open] = await Promise.all([
    get('v1/relayers'), may('read') && get('v1/messages', { state, page_token: page }),
  ]);
  return [
    heading('Relayer'),
    card('Checkpoints', 'lag is in final blocks', relayers.length
      ? table(['Chain', 'Messenger', 'Sender', '>Checkpoint', '>Lag', 'Status', 'Skipped blocks'],
        relayers.map(checkpoint), relayers.map((r) => `${r.chain} ${r.messenger} ${r.sender}`))
      : empty('Nothing is relayed', 'Name a source under relayer.sources, and run the relayer.')),
    h('div', null, backfills.length > 0 && card('Backfills', 'still to be scanned', table(['Chain', 'Messenger', 'Blocks'], backfills.map((b) => [b.chain, address(b.chain, b.messenger), range(b)])))),
    !open && h('p.muted', null, 'The messages need the scope read.'),
    open && card('Messages not delivered', h('span.tabs', null,
      h('a', { href: '#/relayer', 'aria-current': !state && 'true' }, 'all'),
      h('a', { href: '#/relayer?state=parked', 'aria-current': state === 'parked' && 'true' }, 'parked')),
      open.messages.length ? table(['Message', 'State', 'Route', 'Source', 'Cause', '>Stored', ''],
        open.messages.map(message), open.messages.map((m) => m.id))
        : empty(state ? 'None here' : 'None is waiting', 'A message that cannot be delivered is parked here, with its cause, until you retry it.'),
      h('div.foot', null, onward('relayer', { state, page: open.next_page_token }, 'More'))),
  ];
}

/** @param {any} r @returns {Child[]} */
function checkpoint(r) {
  const backfill = async () => {
    const { backfills } = await post('v1/relayers:backfill', { chain: r.chain, messenger: r.messenger, sender: r.sender });
    if (backfills.length === 0) return ['warn', 'Nothing was backfilled: no block is skipped any more.'];
    return ['good', `${counted(backfills.length, 'range')} will be scanned.`];
  };
  return [
    r.chain, address(r.chain, r.messenger), address(r.chain, r.sender), count(r.checkpoint), r.lag ? count(r.lag) : 'unknown',
    r.held_by ? [badge('held', 'warn'), ' ', r.held_by] : r.owner ? badge('running', 'good') : badge('not served', 'bad'),
    r.skipped.length ? [r.skipped.map(range).join(', '), ' ', action('Backfill', `Scan the skipped blocks of ${r.chain}, and relay their messages?`, backfill)] : muted('none'),
  ];
}

/** @param {any} m @returns {Child[]} */
const message = (m) => [
  shortened(m.id), badge(m.state), [`${m.chain} → `, destination(m)],
  explored(m.chain, 'tx', m.source_transaction, short(m.source_transaction)),
  m.cause || m.delivery?.held_by, dated(m.created_at),
  m.state === 'MESSAGE_STATE_PARKED'
    && action('Retry', `Give ${short(m.id)} new tries? Each may cost a fee.`, () => retry(m.id)),
];

/** @param {any} m @returns {Child} */
const destination = (m) => m.destination_chain
  || (m.destination_blockchain_id ? shortened(m.destination_blockchain_id) : `unknown chain ${m.destination}`);

/** @param {string} id @returns {Promise<import('./parts.js').Report>} */
async function retry(id) {
  const { retried, state } = await post(`v1/messages/${encodeURIComponent(id)}:retry`);
  return retried ? ['good', 'The message has new tries.'] : ['warn', `Nothing was retried: it is ${word(state)}.`];
}
