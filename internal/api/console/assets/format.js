// Turns the API's values into words.

/** @param {string | number} n @returns {string} */
export const count = (n) => Number(n).toLocaleString('en-US');

/** @param {string | number} n @param {string} noun @returns {string} */
export const counted = (n, noun) => `${count(n)} ${noun}${Number(n) === 1 ? '' : 's'}`;

/** @param {number} n @returns {string} */
export const rounded = (n) => n.toLocaleString('en-US', { maximumSignificantDigits: 3 });

/** @param {string} name Such as BANK_STATUS_REFUND_RETURNED. @returns {string} */
export const word = (name) => name.replace(/^(\w*STATE|BANK_STATUS|ATTEMPT_KIND)_/, '').replaceAll('_', ' ').toLowerCase();

/** @param {string} hex @returns {string} */
export const short = (hex) => hex.length > 18 ? `${hex.slice(0, 8)}…${hex.slice(-6)}` : hex;

/** @param {string} amount @param {number} decimals @returns {string} Every digit of it. */
function exact(amount, decimals) {
  const digits = amount.padStart(decimals + 1, '0'), fraction = digits.slice(-decimals).replace(/0+$/, '');
  return BigInt(digits.slice(0, -decimals)).toLocaleString('en-US') + (fraction && `.${fraction}`);
}

/** Ether stands for any chain's coin, as in the settings. @param {string} amount In wei. @returns {string} */
export const ether = (amount) => `${exact(amount, 18)} ether`;

/** @param {string} amount In wei. @returns {string} */
export const gwei = (amount) => `${exact(amount, 9)} gwei`;

/** Rounds, so it is only for charts. @param {string | number} amount In wei. @returns {string} */
export function native(amount) {
  const n = Number(amount);
  const [unit, size] = n >= 1e14 ? ['ether', 1e18] : n >= 1e5 ? ['gwei', 1e9] : ['wei', 1];
  return `${(n / size).toLocaleString('en-US', { maximumSignificantDigits: 5 })} ${unit}`;
}

/** @param {string} cents @returns {string} */
export const dollars = (cents) => (Number(cents) / 100).toLocaleString('en-US', { style: 'currency', currency: 'USD' });

/** @param {number} seconds @returns {string} */
export function span(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  const [unit, size] = seconds < 120 ? ['s', 1] : seconds < 7200 ? ['min', 60] : seconds < 172800 ? ['h', 3600] : ['days', 86400];
  return `${Number((seconds / size).toFixed(seconds < 10 ? 1 : 0))} ${unit}`;
}

/** @param {string} from @param {string} to @returns {string} */
export const between = (from, to) => span((Date.parse(to) - Date.parse(from)) / 1000);

/** @param {string} time @returns {string} */
export const age = (time) => span(Math.max(1, Math.round((Date.now() - Date.parse(time)) / 1000)));

/** UTC, as the logs are. @param {string} time @returns {string} */
export const moment = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;
