/** A connection's settings: those of Python's `Config` that apply to a client. */

import { ConfigError } from "./errors.js";

/** When reliable data is sent again, and when to give up. Times are seconds. */
export interface RetryPolicy {
  /** The wait before the first resend. By default it is taken from the round trip. */
  readonly minInterval?: number;
  /** The longest wait between resends. The default is 1. */
  readonly maxInterval?: number;
  /** The connection ends with `MAX_RETRIES` when this many have timed out. The default is 30. */
  readonly maxCount?: number;
  /** Whether each wait is twice the last, which is the default, or `minInterval` longer. */
  readonly backoff?: "exponential" | "linear";
}

/** Times are seconds, and `Infinity` lifts a limit. Sizes are bytes. */
export interface Config {
  /** If it is left out, `MAX_RETRIES` never comes before `silenceTimeout`. */
  readonly retry?: RetryPolicy;
  /** How long connecting may take, the login included. The default is 10. */
  readonly connectTimeout?: number;
  /** A silence this long gives an `interrupted` event. The default is 2. */
  readonly interruptAfter?: number;
  /** A silence this long ends the connection with `TIMEOUT`. The default is 20. */
  readonly silenceTimeout?: number;
  /** Whether a lossy path gets early copies of small reliable messages. The default is true. */
  readonly redundancy?: boolean;
  /** The largest encoded message. The default, and the most, is 32 MiB. */
  readonly maxMessageSize?: number;
  /** The most that is queued to send. The default is 64 MiB. */
  readonly sendBuffer?: number;
  /** The most that has arrived and `poll` has not returned. The default is 64 MiB. */
  readonly receiveBuffer?: number;
}

export interface Settings extends Required<Config> {
  readonly retry: Required<RetryPolicy>;
  /** No `MAX_RETRIES` comes sooner, whatever `retry` says. */
  readonly minStall: number;
  /** A silence this long is probed with a PING. */
  readonly keepAlive: number;
}

const MAX_MESSAGE_SIZE = 32 << 20;
const RECOVERY_TIME = 5; // after an outage, for a resend and its ack to get through

export function positive(name: string, value: unknown): number {
  if (typeof value === "number" && value > 0) return value;
  throw new ConfigError(`${name} must be a number above 0.`);
}

function integer(name: string, value: number, least: number, most: number): number {
  if (Math.floor(value) === value && value >= least && value <= most) return value;
  throw new ConfigError(`${name} must be a whole number from ${least} to ${most}.`);
}

export function choice<T>(name: string, value: T, choices: readonly T[]): T {
  if (choices.includes(value)) return value;
  throw new ConfigError(`${name} must be one of ${JSON.stringify(choices)}.`);
}

function checkRetry(retry: RetryPolicy): Required<RetryPolicy> {
  const maxInterval = positive("retry.maxInterval", retry.maxInterval ?? 1);
  const minInterval =
    retry.minInterval === undefined ? 0 : positive("retry.minInterval", retry.minInterval);
  if (minInterval > maxInterval) {
    throw new ConfigError("retry.minInterval is above retry.maxInterval.");
  }
  return {
    minInterval,
    maxInterval,
    maxCount: integer("retry.maxCount", retry.maxCount ?? 30, 0, Infinity),
    backoff: choice("retry.backoff", retry.backoff ?? "exponential", ["exponential", "linear"]),
  };
}

/** Fills in the defaults. Throws `ConfigError`. */
export function settingsOf(config: Config = {}): Settings {
  const interruptAfter = positive("interruptAfter", config.interruptAfter ?? 2);
  const silenceTimeout = positive("silenceTimeout", config.silenceTimeout ?? 20);
  const size = config.maxMessageSize ?? MAX_MESSAGE_SIZE;
  const maxMessageSize = integer("maxMessageSize", size, 1, MAX_MESSAGE_SIZE);
  const buffer = (name: "sendBuffer" | "receiveBuffer"): number =>
    integer(`${name}, which must hold maxMessageSize,`, config[name] ?? 64 << 20, size, 2 ** 40);
  return {
    retry: checkRetry(config.retry ?? {}),
    connectTimeout: positive("connectTimeout", config.connectTimeout ?? 10),
    interruptAfter,
    silenceTimeout,
    redundancy: choice("redundancy", config.redundancy ?? true, [true, false]),
    maxMessageSize,
    sendBuffer: buffer("sendBuffer"),
    receiveBuffer: buffer("receiveBuffer"),
    minStall: config.retry ? 0 : silenceTimeout + RECOVERY_TIME,
    keepAlive: Math.min(interruptAfter / 3, silenceTimeout / 4, 5),
  };
}
