"""Whatever is public is supported for good, so a new name must be a decision made here."""

import pytest

import tickwire as tw
from tickwire import fleet

pytestmark = pytest.mark.once

MEMBERS = {
    "Agones": "running draining drain",
    "ServerCollector": "collect describe",
    "TokenChecker": "set_keys",
    "TokenKey": "generate load save parse id export_public export_private issue",
}
CODES = {"INVALID": 4001, "EXPIRED": 4002, "REUSED": 4003, "FOREIGN": 4004, "BUSY": 4005}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_package_shows_exactly_its_names():
    assert public(fleet) == set(fleet.__all__) == {*MEMBERS, "TokenRefusal"}
    assert {code.name: code.value for code in fleet.TokenRefusal} == CODES


def test_the_classes_have_exactly_their_members(sidecar):
    key = fleet.TokenKey.generate()
    with tw.listen("127.0.0.1:0") as server, fleet.Agones(server) as agones:
        tokens = fleet.TokenChecker(server.fingerprint, key.export_public())
        instances = [agones, key, tokens, fleet.ServerCollector(server)]
    found = {type(each).__name__: public(each) for each in instances}
    assert found == {name: set(members.split()) for name, members in MEMBERS.items()}


def test_only_an_import_of_fleet_loads_it_and_without_the_extra_that_says_what_to_install(spawn):
    child = spawn("""
        import sys
        import tickwire, tickwire.aio, tickwire.testing

        print(list({"tickwire.fleet", "jwt", "prometheus_client", "redis"} & set(sys.modules)))
        for missing in ("jwt", "prometheus_client"):
            sys.modules[missing] = None
            try:
                import tickwire.fleet
            except ImportError as error:
                print(error)
            del sys.modules[missing]
    """)
    loaded, without_jwt, without_prometheus = child.stdout.read().splitlines()
    assert loaded == "[]"
    assert "'jwt'" in without_jwt
    assert "'prometheus_client'" in without_prometheus
    assert all("'fleet' extra" in line for line in (without_jwt, without_prometheus))
