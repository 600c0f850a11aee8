// This module tracks the pointer, so that a list can avoid moving what the user is about to click.

/** A pointer that has not moved for this long is no longer on its way to a target. */
const restTime = 2000;

/** A PointerTracker follows the mouse or finger within one element. */
export class PointerTracker {
  /**
   * The position is undefined while the pointer is outside the element.
   * @type {{x: number, y: number} | undefined}
   */
  position;
  #movedAt = -Infinity;

  /**
   * @param {HTMLElement} area
   * @param {() => void} onLeave
   */
  constructor(area, onLeave) {
    for (const type of /** @type {const} */ (['pointerenter', 'pointermove', 'pointerdown', 'pointerup', 'wheel'])) {
      area.addEventListener(type, (event) => {
        this.position = { x: event.clientX, y: event.clientY };
        this.#movedAt = performance.now();
      }, { passive: true });
    }
    area.addEventListener('pointerleave', (event) => {
      this.position = undefined;
      // A finger leaves after every tap, and is likely to come back, so it still counts as moving.
      this.#movedAt = event.pointerType === 'mouse' ? -Infinity : performance.now();
      onLeave();
    });
  }

  get isMoving() {
    return performance.now() - this.#movedAt < restTime;
  }
}
