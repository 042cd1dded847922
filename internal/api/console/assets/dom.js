// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

const svgTags = new Set(['svg', 'g', 'rect', 'path', 'title']);

// These could hide text, or make an address read backwards.
const invisible = /[^\P{Cc}\n\t]|[\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]/gu;

/** @param {Child[]} children @returns {Node[]} */
export function nodes(children) {
  return children.flat(Infinity).filter((child) => child || child === 0).map((child) => child instanceof Node ? child
    : new Text(String(child).replace(invisible, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`)));
}

/**
 * @param {string} name A tag and its classes, such as "p.muted".
 * @param {Record<string, any> | null} [attributes] Those that are false or undefined are left out.
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (typeof value === 'function') element[key] = value;
    else if (value !== false && value !== undefined) element.setAttribute(key, value);
  }
  element.append(...nodes(children));
  return element;
}

/** What a node stands for. A link or a keyed element never turns into another. @param {Node} node @returns {string} */
function identity(node) {
  const key = node instanceof Element && (node.getAttribute('data-key') ?? node.getAttribute('href'));
  return `${node.nodeName} ${key}`;
}

/**
 * Makes a parent's children like the wanted ones in place, so that a refresh keeps the focus, the selection
 * and what is being typed.
 * @param {Element} parent @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const focus = document.activeElement, spare = Map.groupBy([...parent.childNodes], identity);
  const children = wanted.map((next) => update(spare.get(identity(next))?.shift(), next));
  for (const unused of [...spare.values()].flat()) unused.remove();
  for (const [i, child] of children.entries()) {
    if (parent.childNodes[i] !== child) parent.insertBefore(child, parent.childNodes[i] ?? null);
  }
  // Moving an element takes its focus.
  if (focus !== document.activeElement && focus.isConnected) focus.focus({ preventScroll: true });
}

/** @param {Node | undefined} old @param {Node} next @returns {Node} The one to show. */
function update(old, next) {
  if (!old) return next;
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === 'open' || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  Object.assign(old, { onclick: next.onclick, onchange: next.onchange, onsubmit: next.onsubmit });
  patch(old, [...next.childNodes]);
  return old;
}
