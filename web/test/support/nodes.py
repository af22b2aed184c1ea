"""Two nodes of a rendezvous. It prints their invites, and closes the second on a line of input."""

import sys
import time

import tickwire as tw
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire.p2p.rendezvous._registry import MemoryRegistry

shared = {"registry": MemoryRegistry(BLOCKING_RUNTIME.clock), "web": tw.Web()}
identity = tw.Identity.generate()
nodes = [Rendezvous(BLOCKING_RUNTIME, "127.0.0.1:0", identity, **shared) for _ in range(2)]
while len(nodes[0].nodes) < 2:
    time.sleep(0.05)
print(*(node.invite for node in nodes))
sys.stdin.readline()
nodes[1].close()
sys.stdin.read()
