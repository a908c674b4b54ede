// Builds elements, and updates a page without replacing the elements that the user is working with.

/**
 * @typedef {Node | string | false | null | undefined} Leaf
 * @typedef {Leaf | (Leaf | Leaf[])[]} Child
 * @typedef {string | number | boolean | undefined | ((event: Event) => unknown)} Attribute
 */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onsubmit"]);
const SVG = ["svg", "path"];

/**
 * Makes an element. A string is always text, never markup.
 * @param {string} selector a tag and its classes, such as `a.button`
 * @param {Record<string, Attribute>} attributes `data-key` identifies it among its siblings
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children
    .flat(2)
    .flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
}

/**
 * Updates the children of `parent` to match `children`. Existing nodes are reused, so that focus,
 * selection and half-typed text survive.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(children));
  // A node loses focus when it is moved or removed.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    (focused.isConnected ? focused : parent).focus({ preventScroll: true });
  }
}

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  const spare = [...parent.childNodes];
  const next = wanted.map((node) => {
    const index = spare.findIndex((old) => identity(old) === identity(node));
    return index < 0 ? node : update(spare.splice(index, 1)[0], node);
  });
  for (const old of spare) old.remove();
  next.forEach((node, index) => {
    const occupant = parent.childNodes.item(index);
    if (occupant !== node) parent.insertBefore(node, occupant);
  });
}

/** @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.classList.item(0)} ${node.getAttribute("data-key")}`;
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function update(old, wanted) {
  if (old instanceof Element && wanted instanceof Element) {
    // Keep a <details> open or closed, as the user left it.
    wanted.toggleAttribute("open", old.hasAttribute("open"));
    for (const name of old.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(wanted, name));
    patchChildren(old, [...wanted.childNodes]);
  } else if (old.nodeValue !== wanted.nodeValue) {
    old.nodeValue = wanted.nodeValue;
  }
  return old;
}

/**
 * A form that passes its non-empty fields to `submit`, without leaving the page.
 * @param {string} className
 * @param {(fields: Record<string, string>) => unknown} submit
 * @param {Child[]} children
 */
export function form(className, submit, ...children) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const fields = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    submit(
      Object.fromEntries(fields.flatMap(([name, value]) => (value ? [[name, String(value)]] : []))),
    );
  };
  return h(`form.${className}`, { onsubmit }, ...children);
}

/** @param {string} selector of an element in index.html */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
