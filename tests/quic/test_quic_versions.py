"""Over QUIC, the version is the ALPN. tests/rudp has the same for RUDP's REFUSE."""

import pytest

import tickwire as tw
from tickwire.testing import Network
from tickwire_transports.quic import tls


@pytest.mark.parametrize(("server_speaks", "client_speaks"), [(1, 2), (2, 1)])
def test_ends_of_different_versions_are_told_so(monkeypatch, server_speaks, client_speaks):
    assert tls.ALPN == "tickwire/1"
    net = Network()
    monkeypatch.setattr(tls, "ALPN", f"tickwire/{server_speaks}")
    with tw.listen("127.0.0.1:7777", network=net) as server:
        monkeypatch.setattr(tls, "ALPN", f"tickwire/{client_speaks}")
        with pytest.raises(tw.ConnectError) as failure:
            tw.connect(server.invite(), transport="quic", network=net)
        assert failure.value.reason is tw.Reason.VERSION_MISMATCH
        assert server.poll() == []
