"""The registry's tables in Redis or Valkey, and the blocking calls that reach them.

Format 1. Every key begins `tickwire:1:<fingerprint>:`, so several games can share a server.

    nodes            a sorted set: each node, scored by the millisecond at which its lease ends
    code:<code>      the node that has the code
    listings:<game>  a hash by node: "<shared at> <ends at> " in milliseconds, then its listings
    born             when the tables were last found empty

A server that enforces hash slots refuses a script whose keys are in different slots. Only there,
the fingerprint is a hash tag: `tickwire:1:{<fingerprint>}:`. Every node of a server gets the same
refusal, so all agree on the keys.

A node is the JSON `["host",port]`. Every key expires, by the server's clock. No text that leaves
this module holds the URL's password.
"""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

import redis
from redis.connection import parse_url

from tickwire._errors import ConfigError
from tickwire_transports import printable

TIMEOUT = 1.0

# A whole batch is one script, and so one round trip and one atomic step.
_SCRIPT = """
local nodes, born = KEYS[1], KEYS[2]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local verbs = {}

local function keep(key, life)
  if redis.call('PTTL', key) < life then redis.call('PEXPIRE', key, life) end
end

function verbs.announce(_, node, life)
  redis.call('ZADD', nodes, now + life, node)
  redis.call('ZREMRANGEBYSCORE', nodes, '-inf', now)
  keep(nodes, life)
  keep(born, life)
  return redis.call('ZRANGE', nodes, 0, -1)
end

function verbs.withdraw(_, node)
  return redis.call('ZREM', nodes, node)
end

function verbs.claim(code, node, life)
  local holder = redis.call('GET', code)
  if holder and holder ~= node and tonumber(redis.call('ZSCORE', nodes, holder) or 0) > now then
    return holder
  end
  redis.call('SET', code, node, 'PX', life)
  return node
end

function verbs.locate(code)
  return redis.call('GET', code)
end

function verbs.release(code, node)
  return redis.call('GET', code) == node and redis.call('DEL', code)
end

function verbs.share(listings, node, life, data)
  redis.call('HSET', listings, node, string.format('%.0f %.0f ', now, now + life) .. data)
  keep(listings, life)
  return false
end

function verbs.gather(listings, asker)
  local found, fields = {}, redis.call('HGETALL', listings)
  for place = 1, #fields, 2 do
    local node, value = fields[place], fields[place + 1]
    local _, last, shared_at, ends_at = string.find(value, '^(%d+) (%d+) ')
    if not last or tonumber(ends_at) <= now then
      redis.call('HDEL', listings, node)
    elseif node ~= asker and tonumber(redis.call('ZSCORE', nodes, node) or 0) > now then
      found[#found + 1] = {now - tonumber(shared_at), string.sub(value, last + 1)}
    end
  end
  return found
end

redis.call('SET', born, clock[1] .. '.' .. clock[2], 'NX', 'PX', 4000)
local answers = {redis.call('GET', born)}
for place = 1, #KEYS - 2 do
  local verb, node, life, data = unpack(ARGV, 4 * place - 3, 4 * place)
  answers[place + 1] = verbs[verb](KEYS[place + 2], node, tonumber(life), data)
end
return answers
"""

_BAD_URL = (
    "--redis must be like redis://:password@host:6379/0, rediss://... or unix:///path, with only "
    "redis-py's options after a '?'. In a password, percent-encode all but letters and digits."
)


class Command(NamedTuple):
    verb: str
    key: str
    node: bytes = b""
    life: float = 0.0
    data: bytes = b""


class Store:
    """A Redis connection, made on first use and again after each failure. Not thread-safe.

    Raises:
        ConfigError: `url` is not one that redis-py can use.
    """

    def __init__(self, url: str, fingerprint: str) -> None:
        try:
            options = _read_url(url)
            self._pool = redis.ConnectionPool(**options)
            self._pool.connection_class(**self._pool.connection_kwargs)  # rejects bad options
        except (ValueError, TypeError, AttributeError, redis.RedisError):  # these quote the URL
            raise ConfigError(_BAD_URL) from None
        place = options.get("path") or f"{options['host']}:{options.get('port', 6379)}"
        self.name = f"Redis at {printable(place)}"
        self._secrets = [options[name] for name in ("password", "ssl_password") if name in options]
        self._prefix = self._plain_prefix = f"tickwire:1:{fingerprint}:"
        self._tagged_prefix = f"tickwire:1:{{{fingerprint}}}:"
        self._script = redis.Redis(connection_pool=self._pool).register_script(_SCRIPT)

    def run(self, commands: list[Command]) -> tuple[object, list[object]]:
        """Returns `born`, and an answer for each command. No wait exceeds `TIMEOUT`.

        Raises:
            ConnectionError: For any failure. The commands may have taken effect even so.
        """
        keys = ["nodes", "born", *(command.key for command in commands)]
        arguments: list[str | bytes | int] = []
        for verb, _, node, life, data in commands:
            arguments += verb, node, max(1, round(life * 1000)), data
        try:
            born, *answers = self._evaluate(keys, arguments)
        except Exception as error:  # redis-py lets a parser's and TLS's own errors through
            self._pool.disconnect()  # after a failover, the name may lead to another server
            self._prefix = self._plain_prefix
            raise ConnectionError(f"{self.name} cannot be used: {self._explain(error)}") from None
        return born, answers

    def _evaluate(self, keys: list[str], arguments: list[str | bytes | int]) -> Any:
        try:
            return self._script([self._prefix + key for key in keys], arguments)
        except redis.ResponseError as error:
            # Only the text shows a CROSSSLOT error in every version of redis-py.
            if "same slot" not in str(error) or self._prefix == self._tagged_prefix:
                raise
        self._prefix = self._tagged_prefix
        return self._evaluate(keys, arguments)

    def close(self) -> None:
        self._pool.disconnect()

    def _explain(self, error: Exception) -> str:
        text = str(error).partition(", with args")[0]  # Redis quotes a command that it lacks
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return printable(text[:200].rstrip(". ")) + "."


def _read_url(url: str) -> dict[str, Any]:
    options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    parts = urlsplit(url)
    # A bare "/", "?" or "#" in a password makes its first half the host or port.
    if "@" in parts.path + parts.query or parts.fragment:
        raise ValueError("the password is cut short")
    if parts.scheme == "unix":
        valid = "path" in options and not parts.hostname
    else:
        valid = "host" in options and (parts.path in ("", "/") or "db" in options)
    if not valid:
        raise ValueError("it names no server, or no database")
    timeouts = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
    return options | timeouts | {"protocol": 2, "decode_responses": False}
