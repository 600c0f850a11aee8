/** A click this soon after its button came or moved was meant for what was there before. */
export const settleTime = 500;

/** After this long without moving, a pointer is no longer on its way somewhere. */
const restTime = 2000;

/** A Pointer knows what the user may be about to click in an area. */
export class Pointer {
  /** @type {{x: number, y: number} | undefined} where it is, while it is in the area */
  at;
  #movedAt = -Infinity;

  /**
   * @param {HTMLElement} area
   * @param {() => void} left
   */
  constructor(area, left) {
    for (const type of /** @type {const} */ (['pointerenter', 'pointermove', 'pointerdown', 'pointerup', 'wheel'])) {
      area.addEventListener(type, (event) => {
        this.at = { x: event.clientX, y: event.clientY };
        this.#movedAt = performance.now();
      }, { passive: true });
    }
    area.addEventListener('pointerleave', (event) => {
      this.at = undefined;
      this.#movedAt = event.pointerType === 'mouse' ? -Infinity : performance.now(); // a finger comes back
      left();
    });
  }

  get moving() {
    return performance.now() - this.#movedAt < restTime;
  }
}
