// This module has the helpers for building and updating elements. The page builds elements only from text
// and other elements, never from HTML, because much of what it shows comes from a sandbox.

/**
 * Creates an element with the given properties and children.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

/**
 * Returns an element of index.html. It throws if the element is missing or has another type.
 * @template {Element} [Type=HTMLElement]
 * @param {string} id
 * @param {new () => Type} [type]
 */
export function byId(id, type) {
  const found = /** @type {Element | null} */ (document.getElementById(id));
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page has no such element: ${id}`);
  return /** @type {Type} */ (found);
}

/**
 * Sets an element's text only if it differs, which preserves the user's text selection.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Works like replaceChildren, except that a child that is already in the right position is not moved, and so keeps its focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }
  children.forEach((child, i) => {
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
  });
}

/**
 * Reports whether any part of target is scrolled into view vertically.
 * @param {Element} target
 * @param {Element} scroller
 * @param {number} headerHeight how many pixels at the top of scroller are covered by a sticky header
 */
export function isInView(target, scroller, headerHeight = 0) {
  const inner = target.getBoundingClientRect();
  const outer = scroller.getBoundingClientRect();
  return inner.bottom > outer.top + headerHeight && inner.top < outer.bottom;
}

/**
 * Returns a function that schedules draw for the next animation frame. However often it is called, draw runs once per frame.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
  let scheduled = false;
  return () => {
    if (scheduled) return;
    scheduled = true;
    requestAnimationFrame(() => {
      scheduled = false;
      draw();
    });
  };
}

/**
 * Returns the pressed key if it can be one of the page's shortcuts. It returns '' for a key that is pressed in
 * a form field or a dialog, or with a modifier.
 * @param {KeyboardEvent} event
 */
export function shortcutKey(event) {
  const inField = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
  return inField || event.ctrlKey || event.metaKey || event.altKey ? '' : event.key;
}

/**
 * Reports whether a click is the second or a later click of a double click.
 * @param {UIEvent} event
 */
export const isRepeatClick = (event) => event.detail > 1;

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
