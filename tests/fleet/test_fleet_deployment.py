"""The example and deploy/, as far as they can be checked without Docker or Kubernetes."""

import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import tickwire as tw
from support import Loopback
from tickwire import fleet

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
FLEET = yaml.safe_load((DEPLOY / "agones/fleet.yaml").read_text())
AUTOSCALER = yaml.safe_load((DEPLOY / "agones/autoscaler.yaml").read_text())
GAME_SERVER = FLEET["spec"]["template"]["spec"]
POD = GAME_SERVER["template"]["spec"]
[CONTAINER] = POD["containers"]
ARGUMENTS = dict(argument.split("=") for argument in CONTAINER["args"])

# From Agones' Fleet, GameServer and FleetAutoscaler references. A set lists the allowed values.
GAME_SERVER_FIELDS = {
    "container": str,
    "ports": [
        {
            "name": str,
            "portPolicy": {"Dynamic", "Static", "Passthrough", "None"},
            "containerPort": int,
            "hostPort": int,
            "protocol": {"UDP", "TCP", "TCPUDP"},
        }
    ],
    "health": {
        "disabled": bool,
        **dict.fromkeys(["initialDelaySeconds", "periodSeconds", "failureThreshold"], int),
    },
    "counters": {"players": {"count": int, "capacity": int}},
    "template": dict,  # a Kubernetes pod template
}
FLEET_FIELDS = {
    "apiVersion": {"agones.dev/v1"},
    "kind": {"Fleet"},
    "metadata": {"name": str},
    "spec": {
        "replicas": int,
        "scheduling": {"Packed", "Distributed"},
        "template": {"metadata": dict, "spec": GAME_SERVER_FIELDS},
    },
}
AUTOSCALER_FIELDS = {
    "apiVersion": {"autoscaling.agones.dev/v1"},
    "kind": {"FleetAutoscaler"},
    "metadata": {"name": str},
    "spec": {
        "fleetName": str,
        "policy": {
            "type": {"Buffer"},
            "buffer": dict.fromkeys(["bufferSize", "minReplicas", "maxReplicas"], int),
        },
        "sync": {"type": {"FixedInterval"}, "fixedInterval": {"seconds": int}},
    },
}


def check_fields(value, fields):
    if isinstance(fields, dict):
        assert set(value) <= set(fields)
        for name in value:
            check_fields(value[name], fields[name])
    elif isinstance(fields, list):
        for item in value:
            check_fields(item, fields[0])
    else:
        assert value in fields if isinstance(fields, set) else isinstance(value, fields)


def test_the_demo_lands_players_on_two_servers_and_ends():
    command = [sys.executable, ROOT / "examples/fleet/demo.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    for line in [
        "wizard is on server 1 over quic, in team blue. There now: knight, wizard.",
        "rogue is on server 2 over quic, in team blue. There now: archer, rogue.",
        "The last token again: REUSED.",
        "That token elsewhere: FOREIGN.",
        *(f"Prometheus sees 2 players on server {number}." for number in (1, 2)),
        *(f"server {number} has ended with status 0." for number in (1, 2)),
    ]:
        assert line in result.stdout


def test_the_manifests_use_only_published_fields():
    check_fields(FLEET, FLEET_FIELDS)
    check_fields(AUTOSCALER, AUTOSCALER_FIELDS)


def test_the_manifests_agree_with_each_other_and_with_the_defaults():
    default = {name: p.default for name, p in inspect.signature(fleet.Agones).parameters.items()}
    assert AUTOSCALER["spec"]["fleetName"] == FLEET["metadata"]["name"]
    assert ARGUMENTS["--listen"] == f":{GAME_SERVER['ports'][0]['containerPort']}"
    assert int(ARGUMENTS["--max-peers"]) == GAME_SERVER["counters"][default["counter"]]["capacity"]
    assert ARGUMENTS["--keys"].startswith(CONTAINER["volumeMounts"][0]["mountPath"])
    assert GAME_SERVER["health"]["periodSeconds"] >= 2 * default["interval"]
    assert POD["terminationGracePeriodSeconds"] >= default["drain_timeout"] + 10


def test_the_fleets_server_is_found_joined_and_shut_down_through_agones(sidecar, tmp_path):
    key = fleet.TokenKey.generate()
    (tmp_path / "keys.json").write_text(key.export_public())
    on_loopback = {
        "--keys": tmp_path / "keys.json",
        "--listen": "127.0.0.1:0",
        "--metrics-host": "127.0.0.1",
        "--metrics-port": 0,
    }
    assert set(on_loopback) <= set(ARGUMENTS)
    arguments = [f"{name}={value}" for name, value in (ARGUMENTS | on_loopback).items()]
    command = [sys.executable, ROOT / "examples/fleet/server.py", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pod, Loopback() as game:
        try:
            address = pod.stdout.readline().partition("#")[0]
            game.until(lambda: sidecar.state == "Ready")
            fingerprint = sidecar.annotations["agones.dev/sdk-fingerprint"]
            client = game.connect(f"{address}#{fingerprint}", login=key.issue(fingerprint, "rogue"))
            assert game.expect(client, tw.Received).message["players"] == ["rogue"]
            client.close()
            assert pod.wait(10) == 0
        finally:
            pod.kill()
    assert sidecar.state == "Shutdown"


def test_the_image_is_built_from_files_that_exist_and_runs_the_fleets_command_unprivileged():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    admitted = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    copies = [
        line.split() for line in re.findall(r"^COPY (?!--from)(.*)", dockerfile, re.MULTILINE)
    ]
    assert sorted(source for copy in copies for source in copy[:-1]) == sorted(admitted)
    assert all((ROOT / source).exists() for source in admitted)
    assert ["examples/fleet/server.py", CONTAINER["command"][1]] in copies
    assert int(re.findall(r"^USER (.*)", dockerfile, re.MULTILINE)[-1]) > 0


def test_systemd_accepts_the_unit_and_rates_it_well_confined(needs, tmp_path):
    needs(shutil.which("systemd-analyze"), "systemd-analyze")
    unit = tmp_path / "tickwire-rendezvous.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/tickwire/bin/tickwire", sys.executable))  # must exist
    for check in (["verify", "--man=no"], ["security", "--offline=yes", "--threshold=20"]):
        result = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert unit.name not in result.stderr  # an unknown setting is only a warning
