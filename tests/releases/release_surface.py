"""Describes a version's public surface as plain data, and finds what a later one has broken."""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import runpy
import typing
from dataclasses import dataclass
from inspect import Parameter
from unittest import mock

import msgspec
import typer

PACKAGES = ["tickwire", "tickwire.aio", "tickwire.testing", "tickwire.fleet"]

# Only tickwire makes these, so their constructors are private.
HANDLES = {"Call", "Client", "Discovery", "Group", "Host", "Peer", "Server", "Session", "Simulator"}

# An error's attributes show only on an instance, and these errors need arguments to make one.
ERROR_ARGUMENTS = {"ConnectError": (None, "Why."), "MessageTooLarge": (2, 1), "QueueFull": ("a",)}

PROTOCOLS = {
    *("__enter__", "__exit__", "__aenter__", "__aexit__", "__aiter__", "__anext__", "__await__"),
    *("__call__", "__contains__", "__getitem__", "__iter__", "__len__"),
}

# Each option is tried with each of these, and must go on taking those that it took.
OPTION_VALUES = [
    *("0", "1", "2", "0.5", "64", "1000", "10000", "1000000", "2ms", "50ms", "2s", "5min"),
    *("10%", "100%", "500kbit", "2mbit", "rudp", "quic", "127.0.0.1:7777", "game:GAME"),
    *("wifi", "mobile", "overseas", "satellite", "awful"),
]

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Entry:
    """One public name."""

    kind: str  # must stay the same
    parameters: tuple[Parameter, ...] = ()  # each default is a repr
    match_args: tuple[str, ...] = ()  # may grow at the end
    traits: frozenset[str] = frozenset()  # may grow


def describe_packages(names):
    modules = map(importlib.import_module, names)
    return dict(entry for module in modules for entry in describe_module(module))


def describe_module(module):
    for name in module.__all__:
        path, thing = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.isclass(thing):
            yield from describe_class(path, thing)
        elif members := typing.get_args(thing):
            yield path, Entry("a union", traits=frozenset(f"of {m.__name__}" for m in members))
        elif callable(thing):
            yield path, describe_function(thing)
        else:
            yield path, Entry(f"a {type(thing).__name__}")


def describe_class(path, cls):
    traits = {f"a subclass of {base.__name__}" for base in cls.__mro__[1:] if is_public(base)}
    hashable = is_frozen(cls) if issubclass(cls, msgspec.Struct) else cls.__hash__
    traits |= {"hashable"} if hashable else set()
    traits |= {"a dataclass"} if dataclasses.is_dataclass(cls) else set()
    match_args = tuple(name for name in getattr(cls, "__match_args__", ()) if name[0] != "_")
    yield path, Entry("a class", constructor(cls), match_args, frozenset(traits))
    if issubclass(cls, enum.Enum):
        for name, member in cls.__members__.items():
            yield f"{path}.{name}", Entry(f"a member worth {member.value!r}")
    else:
        for name in member_names(cls):
            yield f"{path}.{name}", describe_member(cls, name)


def is_public(cls):
    packages = map(importlib.import_module, PACKAGES)
    exported = any(getattr(package, cls.__name__, None) is cls for package in packages)
    return exported or cls.__module__ == "builtins"


def constructor(cls):
    if cls.__name__ in HANDLES or issubclass(cls, enum.Enum):
        return ()
    if issubclass(cls, msgspec.Struct):  # its own signature would evaluate the annotations
        fields = cls.__struct_fields__
        defaults = dict(zip(reversed(fields), reversed(cls.__struct_defaults__), strict=False))
        return tuple(
            Parameter(
                name,
                NAMED[0] if name in cls.__match_args__ else Parameter.KEYWORD_ONLY,
                default=default_text(defaults.get(name, msgspec.NODEFAULT)),
            )
            for name in fields
        )
    if issubclass(cls, Exception):  # `inspect` finds no signature for a built-in error
        return parameters_of(cls.__init__)[1:]
    return parameters_of(cls)


def member_names(cls):
    names = set(dir(cls))
    names.update(name for base in cls.__mro__ for name in vars(base).get("__annotations__", ()))
    if issubclass(cls, Exception):
        names.update(vars(cls(*ERROR_ARGUMENTS.get(cls.__name__, ()))))
        names.difference_update(dir(OSError))
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def describe_member(cls, name):
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, classmethod | staticmethod) or inspect.isbuiltin(getattr(cls, name, 0)):
        return describe_function(getattr(cls, name))
    if callable(member):
        return Entry("a method") if name in PROTOCOLS else describe_function(member, "method")
    writable = member.fset if isinstance(member, property) else not is_frozen(cls)
    return Entry("an attribute", traits=frozenset({"writable"} if writable else ()))


def is_frozen(cls):
    options = getattr(cls, "__struct_config__", getattr(cls, "__dataclass_params__", None))
    return options is not None and options.frozen


def describe_function(function, word="function"):
    kind = f"an async {word}" if inspect.iscoroutinefunction(function) else f"a {word}"
    return Entry(kind, parameters_of(function)[1 if word == "method" else 0 :])


def parameters_of(function):
    return tuple(
        Parameter(each.name, each.kind, default=default_text(each.default))
        for each in inspect.signature(function).parameters.values()
    )


def default_text(value):
    absent = value is Parameter.empty or value is msgspec.NODEFAULT
    return Parameter.empty if absent else repr(value)


def describe_command_line():
    """`python -m tickwire` is stopped just before it parses, to get at its commands."""
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as run:
        runpy.run_module("tickwire", run_name="__main__")
    return dict(describe_command("tickwire", typer.main.get_command(run.call_args.args[0])))


def describe_command(path, command):
    parameters, context = [], typer.Context(command)
    for each in command.params:
        default = Parameter.empty if each.required else repr(parsed_default(each, context))
        if each.param_type_name == "argument":
            parameters.append(Parameter(each.name, Parameter.POSITIONAL_ONLY, default=default))
            continue
        name = each.opts[0].lstrip("-").replace("-", "_") + "_option"  # it may be a keyword
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        for spelling in each.opts + each.secondary_opts:
            yield f"{path} {spelling}", describe_option(each, context)
    yield path, Entry("a command", tuple(parameters))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from describe_command(f"{path} {name}", subcommand)


def parsed_default(parameter, context):
    """What the command is given, however the default is written: "10%" is the same as 0.1."""
    value = parameter.default
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        value = parameter.process_value(context, value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def describe_option(option, context):
    traits = {f"read from {option.envvar}"} if option.envvar else set()
    if option.is_flag:
        return Entry("a flag", traits=frozenset(traits))
    for value in OPTION_VALUES:
        with contextlib.suppress(typer.BadParameter):
            option.process_value(context, [value] if option.multiple else value)
            traits.add(f"able to be {value}")
    return Entry("an option with a value", traits=frozenset(traits))


def breaches(released, later):
    """A sentence for each way in which `later` could break a program written for `released`."""
    return [
        f"{path} {breach}"
        for path, entry in released.items()
        for breach in (compare(entry, later[path]) if path in later else ["is gone"])
    ]


def compare(old, new):
    if old.kind != new.kind:
        yield f"was {old.kind} and is {new.kind}"
    if new.match_args[: len(old.match_args)] != old.match_args:
        yield f"matched as {old.match_args} and matches as {new.match_args}"
    for trait in sorted(old.traits - new.traits):
        yield f"is no longer {trait}"
    yield from compare_parameters(old.parameters, new.parameters)


def compare_parameters(old, new):
    added = list(new)
    for position, was in enumerate(old):
        now = counterpart(was, position, new)
        if now is None:
            yield f"no longer takes {was.name} as it did"
            continue
        added.remove(now)
        if was.default not in (Parameter.empty, now.default):
            yield f"no longer has the default {was.name}={was.default}"
    for parameter in added:
        if parameter.default is Parameter.empty and parameter.kind not in VARIADIC:
            yield f"now requires {parameter.name}"


def counterpart(was, position, parameters):
    """The parameter that receives `was`'s argument, in every way that it could be passed."""
    for index, now in enumerate(parameters):
        by_position = was.kind not in POSITIONAL or (now.kind in POSITIONAL and index == position)
        by_name = was.kind not in NAMED or (now.kind in NAMED and now.name == was.name)
        if by_position and by_name and (was.kind not in VARIADIC or now.kind == was.kind):
            return now
    return None
