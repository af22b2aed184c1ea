"""The program behind a `Worker`: it makes each call that it reads, and writes the outcome."""

import pickle
import sys
import traceback

calls, outcomes = sys.stdin.buffer, sys.stdout.buffer
sys.stdout = sys.stderr
while calls.peek():
    try:
        function, arguments, keywords = pickle.load(calls)
        outcome = pickle.dumps((None, function(*arguments, **keywords)))
    except Exception:
        outcome = pickle.dumps((traceback.format_exc(), None))
    outcomes.write(outcome)
    outcomes.flush()
