const { setTimeout: realTimeout } = globalThis; // from before a test mocks the clock

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => realTimeout(resolve, milliseconds));

/**
 * Waits for a condition, and returns its value.
 * @template T
 * @param {() => T | Promise<T>} condition
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(condition, what = String(condition)) {
  for (const deadline = Date.now() + 20_000; Date.now() < deadline; await sleep(5)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${what}`);
}

/** Lets all that is ready to run do so. */
export const settle = () => new Promise(setImmediate);
