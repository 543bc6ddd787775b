// Builds and updates elements. Strings become text nodes, so no name is ever read as markup.

/** @typedef {Node | string | null | undefined | false} Child */

/** @param {(Child | Child[])[]} children */
const flattenChildren = (children) => /** @type {(Node | string)[]} */ (children.flat().filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined>} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === true) node.setAttribute(name, "");
    else if (value || value === "" || value === 0) node.setAttribute(name, String(value));
  }
  node.append(...flattenChildren(children));
  return node;
}

/** @template {HTMLElement} T @param {string} id @param {new () => T} type */
export function getElementById(id, type) {
  const node = document.getElementById(id);
  if (node instanceof type) return node;
  throw new Error(`The page has no #${id}.`);
}

/** @param {Element} old @param {Element} next */
function morphChildren(old, next) {
  const nextNodes = [...next.childNodes];
  while (old.childNodes.length > nextNodes.length) old.lastChild?.remove();
  nextNodes.forEach((node, index) => {
    const oldNode = old.childNodes[index];
    if (!oldNode) return old.append(node);
    if (oldNode.isEqualNode(node)) return;
    const hasSameTag = oldNode instanceof Element && node instanceof Element && oldNode.tagName === node.tagName;
    if (!hasSameTag) return oldNode.replaceWith(node);
    for (const name of oldNode.getAttributeNames()) if (!node.hasAttribute(name)) oldNode.removeAttribute(name);
    for (const { name, value } of node.attributes) oldNode.setAttribute(name, value);
    morphChildren(oldNode, node);
  });
}

/**
 * Changes only what differs, so that a refresh leaves clicks and selections alone. Focus follows `data-key`.
 * Nodes are reused, so the children must have no listeners of their own: see `onClick`.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function patch(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  morphChildren(parent, h("div", {}, ...children));
  const focused = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

/** Calls `handleClick` with the `data-key` of a button that is clicked in `parent`.
 * @param {HTMLElement} parent @param {(key: string) => void} handleClick */
export function onClick(parent, handleClick) {
  parent.addEventListener("click", ({ target }) => {
    const key = target instanceof Element && target.closest("button")?.dataset.key;
    if (key) handleClick(key);
  });
}

/** Keeps the selected value if it is still an option. @param {HTMLSelectElement} select @param {string[][]} options */
export function setOptions(select, options) {
  const selectedValue = select.value;
  patch(select, options.map(([value, text]) => h("option", { value }, text)));
  select.value = options.some(([value]) => value === selectedValue) ? selectedValue : (options[0]?.[0] ?? "");
}

/** @param {string} name @param {string[][]} [options] Pairs of value and text. */
export function createSelect(name, options = []) {
  const select = h("select", { name });
  setOptions(select, options);
  return select;
}

/** @param {string} label @param {Child} control */
export const createField = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** @param {string} id @param {string} title @param {Child} aside @param {Child[]} body */
export function createCard(id, title, aside, ...body) {
  const heading = h("h2", { id: `${id}-title` }, title);
  return h("section", { id, class: "card", "aria-labelledby": heading.id }, h("header", {}, heading, aside), body);
}

/** @param {Child[]} text */
export const createMutedText = (...text) => h("span", { class: "muted" }, text);

/** A secondary line of text. @param {Child[]} text */
export const createDetail = (...text) => h("span", { class: "detail" }, text);

/** @param {string} title @param {Child} [details] */
export const createEmptyState = (title, details) =>
  h("div", { class: "empty" }, h("strong", {}, title), details && h("p", {}, details));

/** @param {string} subject */
export const createLoadingState = (subject) =>
  h("div", { class: "empty loading", role: "status" }, `Loading ${subject}…`);

/** @param {string} message */
export const createErrorMessage = (message) => h("p", { class: "problem", role: "alert" }, message);

/** @param {string[]} columns @param {HTMLElement[]} rows */
export function createTable(columns, rows) {
  // On a narrow screen the header is hidden, and each cell shows its own label.
  for (const row of rows) [...row.children].forEach((cell, index) => cell.setAttribute("data-label", columns[index]));
  const head = h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, rows));
}
