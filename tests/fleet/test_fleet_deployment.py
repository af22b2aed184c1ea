"""The example and deploy/, as far as they can be checked without Docker or Kubernetes."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
import yaml
from fleet_processes import wait_for
from typer.main import get_command

import tickwire as tw
from support import Loopback
from tickwire import fleet
from tickwire.cli import app

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
UNIT, DROP_IN = "tickwire-rendezvous.service", "several-nodes.conf"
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


def command_of(*unit_files, **variables):
    """The command line that systemd would run, with no `OPTIONS` set."""
    text = "".join((DEPLOY / name).read_text() for name in unit_files)
    variables |= dict(re.findall(r"^Environment=(\w+)=(.*)", text, re.MULTILINE))
    line = re.findall(r"^ExecStart=(.*)", text, re.MULTILINE)[-1]
    return Template(line).substitute(variables, OPTIONS="").split()


def start_on_loopback(cluster, command, env=None):
    """Run it with only its addresses and its key file's place changed."""
    program, subcommand, *words = command
    assert (Path(program).name, subcommand) == ("tickwire", "rendezvous")
    flags = dict(zip(words[::2], words[1::2], strict=True))
    assert flags["--listen"] == ":7700"
    here = {"--listen": "127.0.0.1:0", "--metrics": "127.0.0.1:0", "--identity": cluster.identity}
    arguments = [f"{flag}={here.get(flag, value)}" for flag, value in flags.items()]
    return cluster.launch(*arguments, env=env).wait_until_listening()


@pytest.mark.parametrize("source", ["Dockerfile", UNIT])
def test_the_rendezvous_command_serves_a_session_and_keeps_its_identity(cluster, source):
    if source == UNIT:
        command = command_of(UNIT, STATE_DIRECTORY="/var/lib/state")
    else:
        command = json.loads((DEPLOY / source).read_text().partition("\nCMD ")[2])
    node = start_on_loopback(cluster, command)
    cluster.gather(2, node)
    assert node.invite.endswith(tw.Identity.load(cluster.identity).fingerprint)


@pytest.mark.system
def test_the_drop_ins_command_makes_a_node_on_redis(redis_server, cluster):
    command = command_of(UNIT, DROP_IN, PUBLIC="127.0.0.1:7", CREDENTIALS_DIRECTORY="/run/keys")
    node = start_on_loopback(cluster, command, os.environ | {"TICKWIRE_REDIS": redis_server.url})
    [nodes] = wait_for(lambda: redis_server.client.keys("*:nodes"))
    assert redis_server.client.zrange(nodes, 0, -1) == ['["127.0.0.1",7]']
    assert node["registry_available"] == 1


def test_every_flag_in_the_fleets_manual_is_one_of_the_commands():
    flags = {flag for each in get_command(app).commands["rendezvous"].params for flag in each.opts}
    pages = [ROOT / "docs/topics/scaling.md", ROOT / "docs/how-to/metrics.md", DEPLOY / "README.md"]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    lines = " ".join(re.findall(r"^tickwire rendezvous .*|`--[a-z-]+", text, re.MULTILINE))
    used = set(re.findall(r"--[a-z-]+", lines)) - {"--network", "--write"}  # other commands'
    assert {"--redis", "--metrics"} <= used <= flags


@pytest.mark.parametrize("several", [False, True])
def test_systemd_accepts_the_unit_and_rates_it_well_confined(needs, tmp_path, several):
    needs(shutil.which("systemd-analyze"), "systemd-analyze")
    unit = tmp_path / UNIT
    text = (DEPLOY / UNIT).read_text() + (DEPLOY / DROP_IN).read_text() * several
    unit.write_text(text.replace("/opt/tickwire/bin/tickwire", sys.executable))  # must exist
    for check in (["verify", "--man=no"], ["security", "--offline=yes", "--threshold=20"]):
        result = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert unit.name not in result.stderr  # an unknown setting is only a warning
