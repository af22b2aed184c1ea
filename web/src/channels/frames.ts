/** Frames on their way out, and the packet that they are put in. */

export interface FrameOwner {
  /** It may be called more than once for a frame. */
  handleAcked(frame: Frame, now: number): void;
  handleLost(frame: Frame): void;
}

/** Messages that leave together: those of one frame, or one that is cut into several. */
export interface Batch {
  readonly firstNumber: number;
  readonly count: number;
  readonly cost: number;
  readonly receipts: readonly number[];
  /** Frames that are not yet acknowledged, the unsent ones included. */
  framesLeft: number;
}

export class Frame {
  acknowledged = false;
  /** It is waiting to be sent again. */
  queued = false;
  sentAt = Infinity;
  /** The number of the latest packet that has carried it. */
  lastPacket = -1;

  constructor(
    readonly lane: FrameOwner,
    readonly reliable: boolean,
    readonly data: Uint8Array,
    readonly batch: Batch,
  ) {}
}

export class PacketBuilder {
  readonly frames: Frame[] = [];
  /** A lane needs the ack at once. */
  urgent = false;

  constructor(
    public room: number,
    readonly now: number,
  ) {}

  add(frame: Frame): void {
    frame.sentAt = this.now;
    this.addCopy(frame);
  }

  /** A copy leaves the frame's resend timer running. */
  addCopy(frame: Frame): void {
    this.frames.push(frame);
    this.room -= frame.data.length;
  }
}
