"""For games that run on many servers: connect tokens, Agones and Prometheus.

It needs the `fleet` extra. `import tickwire` never loads it.
"""

try:
    from tickwire.fleet._agones import Agones
    from tickwire.fleet._checker import TokenChecker, TokenRefusal
    from tickwire.fleet._metrics import ServerCollector
    from tickwire.fleet._token_key import TokenKey
except ModuleNotFoundError as _error:
    _missing = (_error.name or "").partition(".")[0]
    if _missing not in ("jwt", "prometheus_client", "redis"):
        raise
    raise ModuleNotFoundError(
        f"tickwire.fleet needs the module {_missing!r}, which comes with tickwire's 'fleet' "
        'extra. In tickwire\'s source folder, run: pip install ".[fleet]"',
        name=_missing,
    ) from None

__all__ = ["Agones", "ServerCollector", "TokenChecker", "TokenKey", "TokenRefusal"]
