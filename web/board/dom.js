/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new TypeError(`the page lacks #${id}`);
  return /** @type {T} */ (element);
}

/**
 * Appends a new element.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {HTMLElement} parent
 * @param {K} tag
 * @param {string} [role]
 */
export function add(parent, tag, className = '', role) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (role) element.setAttribute('role', role);
  return element;
}

/**
 * All text reaches the page through here, so none of it is ever markup. What is unchanged costs no layout.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  const node = element.firstChild;
  if (!(node instanceof Text)) element.textContent = text;
  else if (node.data !== text) node.data = text;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {string | number | boolean} value
 */
export function setAttribute(element, name, value) {
  if (element.getAttribute(name) !== String(value)) element.setAttribute(name, String(value));
}

/**
 * @param {HTMLElement} element
 * @param {boolean} visible
 */
export function setVisible(element, visible) {
  if (element.hidden === visible) element.hidden = !visible;
}

/**
 * Gives an element that many children, and returns them.
 * @param {HTMLElement} parent
 * @param {number} count
 * @param {() => unknown} addOne
 */
export function setChildren(parent, count, addOne) {
  while (parent.children.length > count) parent.lastElementChild?.remove();
  while (parent.children.length < count) addOne();
  return childrenOf(parent);
}

/** @param {HTMLElement} parent */
export const childrenOf = (parent) => /** @type {HTMLElement[]} */ ([...parent.children]);

/**
 * Wires two buttons of which one is pressed, and returns a function that sets them.
 * @param {string} offId
 * @param {string} onId
 * @param {(on: boolean) => void} onChange
 */
export function twoWaySwitch(offId, onId, onChange) {
  /** @param {boolean} on */
  const set = (on) => {
    setAttribute(byId(offId), 'aria-pressed', !on);
    setAttribute(byId(onId), 'aria-pressed', on);
    onChange(on);
  };
  byId(offId).addEventListener('click', () => set(false));
  byId(onId).addEventListener('click', () => set(true));
  return set;
}
