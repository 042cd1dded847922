// Says what a request, or a step of a sequence, does.

import { h } from './dom.js';
import { counted, short } from './format.js';
import { coins, explored, muted } from './parts.js';

/** @typedef {import('./dom.js').Child} Child */

/**
 * @param {string} chain @param {any} request @param {any} [call] Its calldata or its raw bytes, decoded.
 * @param {boolean} [whole] Spells addresses out. @returns {Child}
 */
export function describe(chain, request, call, whole = false) {
  /** @type {(label: string, address: string) => Child} */
  const party = (label, address) => address
    && [muted(` ${label} `), explored(chain, 'address', address, whole ? address : short(address))];
  for (const verb of ['issue', 'redeem', 'transfer']) {
    const move = request[verb];
    if (!move) continue;
    const amount = h('b', null, `${move.amount} ${move.token}`);
    const banked = move.bank_account && muted(' via the bank');
    return [`${verb} `, amount, party('from', move.from), party('to', move.to), banked];
  }
  if (request.sequence) return `sequence of ${counted(request.sequence.steps.length, 'step')}`;
  const signed = request.raw && muted(', signed by the client');
  if (!call) return ['a transaction', signed];
  const value = Number(call.value) > 0 && h('b', null, coins(call.value)), sent = value && [muted(' with '), value];
  if (!call.to) return ['deploy a contract', sent, signed];
  if (value && !call.function) return ['send ', value, party('to', call.to), signed];
  return ['call ', h('b', null, call.function), party('at', call.to), sent, signed];
}
