"""Turns the reports of a run into figures, and several runs' figures into one result."""

import math
import statistics
from collections.abc import Sequence

from .control import Failure, Report
from .plan import LINK, Case
from .workloads import ARENA_HZ, STATE_HZ

# The percentiles of delay that are kept for the plot.
PERCENTILES = (0, 25, 50, 60, 70, 75, 80, 85, 88, 90, 92, 94, 95, 96, 97, 98, 98.5, 99, 99.5, 99.8)
HELD_HZ = 0.97 * ARENA_HZ
HELD_DELIVERY = 0.999


def percentile(samples: Sequence[float], percent: float) -> float:
    """By nearest rank, so the answer is always a delay that some message had."""
    return sorted(samples)[max(math.ceil(len(samples) * percent / 100) - 1, 0)]


def of_run(case: Case, reports: Report) -> Report:
    """The figures of one run. Raises Failure if the two ends' counts disagree."""
    server, clients = reports["servers"][0], reports["clients"]
    client = clients[0]
    if "delays" in client and not client["delays"]:
        raise Failure("no timed message arrived")
    if client.get("bytes") == 0 and case.workload in ("stream", "bulk"):
        raise Failure("nothing arrived while measuring")
    match case.workload:
        case "stream":
            return {"rate": client["messages"] / case.seconds}
        case "bulk":
            return {"rate": client["bytes"] / case.seconds}
        case "ping":
            return {"round_trip": client["round_trip"]}
        case "memory":
            return {"bytes": server["bytes"]}
        case "relayed":
            return {"cpu": server["cpu"] / client["datagrams"]}
        case "arena":
            return _arena(server, clients)
        case "lossy":
            wire_bytes = reports["relay"]["wire_bytes"][0] / (case.seconds * STATE_HZ)
            figures = {"delays": client["delays"], "wire_bytes": wire_bytes}
            if server["redundant_bytes"] is not None:
                figures["redundant_bytes"] = server["redundant_bytes"]
            return figures
        case "home":
            return _home(case, client, reports["relay"]["server_bytes"][0])
        case _:
            shares = [flow["bytes"] * 8 / case.seconds / LINK for flow in clients]
            return dict(zip(("share", "other_share"), shares, strict=False)) | {
                "delays": client["delays"],
                "delivered": len(client["delays"]) / server["states"],
            }


def _home(case: Case, client: Report, server_bytes: int) -> Report:
    """Delays are over idle: over what the state would take on the same path with nothing else."""
    game, path, seconds = case.game, case.path, client["seconds"]
    assert game and path and path.bits_per_second
    ages = [age for at, age in client["states"] if at >= case.warm_up]
    payload = client["bytes"] + len(ages) * game.size
    if not payload or (game.players and not ages):
        raise Failure("nothing arrived while measuring" if not payload else "no state arrived")
    figures: Report = {"share": payload * 8 / seconds / path.bits_per_second}
    if game.endless:  # the relay counts to the end of the run, which maps do not reach
        figures["cost"] = server_bytes / payload
    if game.players:
        idle = path.latency + (0 if path.bucket else game.size * 8 / path.bits_per_second)
        figures["delays"] = [age - idle for age in ages + client["overdue"]]
        figures["delivered"] = min(len(ages) / (seconds * game.hz * game.players), 1.0)
        figures["lost"] = 1 - figures["delivered"]
        figures["timeline"] = _oldest_each_second(client["states"])
    return figures


def _oldest_each_second(states: list[tuple[float, float]]) -> list[float | None]:
    seconds: list[float | None] = [None] * (int(max(at for at, _ in states)) + 1)
    for at, age in states:
        seconds[int(at)] = max(seconds[int(at)] or 0.0, round(age, 4))
    return seconds


def _arena(server: Report, clients: list[Report]) -> Report:
    received = sum(crowd["reliable_received"] for crowd in clients)
    if received != server["reliable_sent"]:
        raise Failure(f"{received} of {server['reliable_sent']} reliable messages arrived")
    sides = [server, *clients]
    return {
        "cpu": server["cpu"],
        "hz": server["hz"],
        "clients_cpu": max(crowd["cpu"] for crowd in clients),
        "clients_hz": min(crowd["hz"] for crowd in clients),
        "delivered": sum(side["unreliable_received"] for side in sides)
        / sum(side["unreliable_sent"] for side in sides),
    }


def summarize(runs: list[Report]) -> Report:
    """Each figure's median over the runs. Delays are pooled, since a tail needs every sample.

    The timeline is the first run's.
    """
    names = [name for name in runs[0] if name not in ("delays", "timeline")]
    result: Report = {name: statistics.median(run[name] for run in runs) for name in names}
    result["runs"] = [{name: run[name] for name in names} for run in runs]
    if "timeline" in runs[0]:
        result["timeline"] = runs[0]["timeline"]
    if delays := [delay for run in runs for delay in run.get("delays", ())]:
        result |= {f"p{percent}": percentile(delays, percent) for percent in (50, 95, 99)}
        result["samples"] = len(delays)
        result["percentiles"] = [[p, round(percentile(delays, p), 5)] for p in PERCENTILES]
    return result


def shortfall(arena: Report) -> str:
    """Why an arena result does not count as holding 30 Hz, or "" if it does."""
    if arena["hz"] < HELD_HZ or arena["cpu"] > 1 / ARENA_HZ:
        return f"not held: {min(arena['hz'], 1 / arena['cpu']):.0f} Hz"
    if arena["clients_hz"] < HELD_HZ:
        return f"clients lagged: {arena['clients_hz']:.0f} Hz"
    if arena["delivered"] < HELD_DELIVERY:
        return f"{1 - arena['delivered']:.1%} dropped"
    return ""
