/** The counts that a connection keeps, from its start. */
export class Counters {
  /** Acks and keep-alives included. */
  packetsSent = 0;
  /** Authentic packets. */
  packetsReceived = 0;
  /** Those sent that needed an ack and never got one. */
  packetsLost = 0;
  /** Without the tunnel's own framing. */
  bytesSent = 0;
  bytesReceived = 0;
  /** Sent again after a loss or a timeout. */
  bytesResent = 0;
  /** Sent again ahead of any loss; see `Config.redundancy`. */
  bytesRedundant = 0;
  /** Packets that came more than once. */
  duplicates = 0;
  /** Accepted by a send. */
  messagesSent = 0;
  /** Handed to the game. */
  messagesReceived = 0;
  /** Overflowed, expired, replaced, or sent too late. */
  droppedOnSend = 0;
  /** Superseded, over a rate, or short of buffer. */
  droppedOnReceive = 0;
}

/** A snapshot of a connection: Python's `PeerStats`. Times are seconds. */
export interface Stats extends Readonly<Counters> {
  /** The smoothed round trip, without the time that the server held the ack. */
  readonly rtt: number;
  /** How far round trips stray from `rtt`, on average. */
  readonly jitter: number;
  /** The share of about the last 1,000 packets sent that was lost. */
  readonly loss: number;
  /** The best recent delivery rate, in bytes a second. It is the path's only if the game fills it. */
  readonly bandwidth: number;
  /** Of messages that are unsent, or reliable and unacknowledged. */
  readonly queuedBytes: number;
  /** The largest packet that it sends. */
  readonly packetSize: number;
}
