/** The clock and timers. Nothing else reads the time, so tests can run in virtual time. */

export interface Timer {
  cancel(): void;
}

export interface Runtime {
  /** Monotonic seconds. */
  now(): number;
  /** Run `callback` once, at about `when`. It may be a little early, or in a hidden tab very late. */
  callAt(when: number, callback: () => void): Timer;
}

const LONGEST_TIMEOUT_MS = 2 ** 31 - 1; // a longer one would fire at once

export const SYSTEM: Runtime = {
  now: () => performance.now() / 1000,
  callAt(when, callback) {
    const wait = Math.ceil(when * 1000 - performance.now());
    const id = setTimeout(callback, Math.max(0, Math.min(wait, LONGEST_TIMEOUT_MS)));
    return { cancel: () => clearTimeout(id) };
  },
};
