"""Ctrl-C for a Windows process that has no console: it comes when a file appears.

As with the real one, the signal is raised on a thread of its own, and interrupts no system call.
"""

import os
import signal
import threading
import time


def press_when_told():
    while not os.path.exists(os.environ["CTRL_C_FILE"]):
        time.sleep(0.05)
    signal.raise_signal(signal.SIGINT)


threading.Thread(target=press_when_told, daemon=True).start()
