// Waiting with a limit.
"use strict";

/**
 * The result of `work`, or `undefined` if it takes longer than `ms`.
 * @template T
 * @param {number} ms
 * @param {Promise<T>} work
 * @returns {Promise<T | undefined>}
 */
function within(ms, work) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

module.exports = { within };
