// Creates and updates DOM elements. Strings are inserted as text nodes, never parsed as HTML.

import { escapeControlCharacters } from "./format.js";

/**
 * Removes falsy entries from `children`, and escapes control characters in strings.
 * @param {ElementChild[]} children
 */
function normalizeChildren(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    return [typeof child === "string" ? escapeControlCharacters(child) : child];
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string>} attributes A string is the value of `class`. Attributes
 *   with an empty value are omitted.
 * @param {ElementChild[]} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const attributeValues = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(attributeValues)) {
    if (value) element.setAttribute(name, value);
  }

  element.append(...normalizeChildren(children));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
export function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/**
 * Creates a `pre` element that is focusable, so that it can be scrolled with the keyboard.
 * @param {string} className
 * @param {ElementChild[]} children
 */
export const createTextBlock = (className, ...children) =>
  createElement("pre", { class: className, tabindex: "0" }, ...children);

/**
 * Creates the placeholder for an area that has no content.
 * @param {string} title
 * @param {ElementChild[]} description
 */
export function createEmptyState(title, ...description) {
  return createElement(
    "div",
    "empty-state",
    createElement("h2", "", title),
    createElement("p", "", ...description),
  );
}

/**
 * Returns the element `id` of index.html.
 * @param {string} id
 */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Sets the attribute `name` only if `value` differs, because each write recalculates styles.
 * @param {Element} element
 * @param {string} name
 * @param {string | boolean} value
 */
export function updateAttribute(element, name, value) {
  if (element.getAttribute(name) !== String(value)) element.setAttribute(name, String(value));
}

/** @type {WeakMap<Element, unknown>} */
const renderedVersions = new WeakMap();

/**
 * Replaces the children of `element` only if `version` differs from the last rendered version, so
 * that unrelated updates preserve focus, selection and scroll position.
 * @param {Element} element
 * @param {unknown} version
 * @param {() => ElementChild[]} createChildren
 */
export function renderIfChanged(element, version, createChildren) {
  if (renderedVersions.has(element) && renderedVersions.get(element) === version) return;

  renderedVersions.set(element, version);
  element.replaceChildren(...normalizeChildren(createChildren()));
}

/**
 * Makes the children of `parent` match `items`, reusing the existing child for each key. The key is
 * stored in the child's `data-key` attribute.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {object} callbacks
 * @param {(item: Item) => string} callbacks.getKey
 * @param {(item: Item) => HTMLElement} callbacks.createChild
 * @param {(child: HTMLElement, item: Item) => void} [callbacks.updateChild]
 */
export function reconcileChildren(parent, items, { getKey, createChild, updateChild }) {
  const keys = new Set(items.map(getKey));

  /** @type {Map<string, HTMLElement>} */
  const reusableChildren = new Map();
  for (const child of /** @type {HTMLElement[]} */ ([...parent.children])) {
    const key = child.dataset.key ?? "";
    if (keys.has(key)) reusableChildren.set(key, child);
    else child.remove();
  }

  let nextChild = parent.firstElementChild;
  for (const item of items) {
    const key = getKey(item);
    const child = reusableChildren.get(key) ?? createChild(item);
    updateAttribute(child, "data-key", key);
    updateChild?.(child, item);

    if (child === nextChild) nextChild = nextChild.nextElementSibling;
    else parent.insertBefore(child, nextChild);
  }
}
