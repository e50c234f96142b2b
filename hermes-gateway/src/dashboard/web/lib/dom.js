// Elements are only ever built from here, and strings become text nodes. Nothing is parsed as HTML.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */

/**
 * An element. In `attributes`, a function is a listener, and `false` or `undefined` is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  fill(element, ...children);
  return element;
}

/**
 * Replaces what `element` holds.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(2)) if (child) content.append(child);
  element.replaceChildren(content);
}

/**
 * An address in the dashboard.
 * @param {(string | number)[]} parts
 */
export const route = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/** Draws the current page again. */
export const refresh = () => void dispatchEvent(new Event("hermes:refresh"));

/**
 * What a page is given: the rest of its address, and a signal that fires when it is left.
 * @typedef {{ path: string[], query: URLSearchParams, left: AbortSignal }} Visit
 */
