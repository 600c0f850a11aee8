// Elements are built from text and other elements, never from markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @template {Element} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 */
export function byId(id, kind) {
  const found = /** @type {Element | null} */ (document.getElementById(id));
  if (!(found instanceof (kind ?? HTMLElement))) throw new Error(`the page has no such element: ${id}`);
  return /** @type {Kind} */ (found);
}

/**
 * Leaves equal text alone, and with it the user's selection.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Gives parent these children. One that is in its place already keeps its focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, i) => parent.children[i] === child || parent.insertBefore(child, parent.children[i] ?? null));
}

/**
 * Reports whether some of target is within the height of a scrolling view.
 * @param {Element} target
 * @param {Element} view
 * @param {number} covered how much of the view's top is hidden
 */
export function inView(target, view, covered = 0) {
  const [inner, outer] = [target.getBoundingClientRect(), view.getBoundingClientRect()];
  return inner.bottom > outer.top + covered && inner.top < outer.bottom;
}

/**
 * Returns a function that has draw called in the next frame, once however often it is asked.
 * @param {() => void} draw
 */
export function nextFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

/**
 * Returns the key of an event, or '' if it is typed into a field or is the browser's.
 * @param {KeyboardEvent} event
 */
export function shortcut(event) {
  const typed = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
  return typed || event.ctrlKey || event.metaKey || event.altKey ? '' : event.key;
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
