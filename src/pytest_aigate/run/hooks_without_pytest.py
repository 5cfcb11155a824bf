"""Loads the hooks of plugins and conftest files, and pytest's paths, when pytest is not running."""

import configparser
import importlib.util
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from pytest_aigate.cases.golden_set import case_files
from pytest_aigate.config.locate import golden_folder, parse_toml
from pytest_aigate.run import hookspecs
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_text
from pytest_aigate.util.text import describe

_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml")
_SHARED_FILES = {"tox.ini": "pytest", "setup.cfg": "tool:pytest"}


_PREFIX = "pytest_aigate_"
_MAY_GIVE_HOOKS = re.compile(rb"aigate|pytest_plugins|import\s+\*")


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """As in pytest, the name alone makes a function a hook."""
        if not name.startswith(_PREFIX) or not callable(getattr(plugin, name)):
            return None
        return super().parse_hookimpl_opts(plugin, name) or {}


def plugin_manager(config: Path, profile: str | None = None) -> pluggy.PluginManager:
    manager = _Manager("pytest")
    manager.add_hookspecs(hookspecs)
    root, golden = config.parent, golden_folder(config, profile)
    sys.path[:0] = [str(root / each) for each in listed_paths(root, "pythonpath")]
    for entry in entry_points(group="pytest11"):
        if _extends_the_gate(entry):
            with _loading(f"the plugin {entry.name}"):
                _register(manager, entry.load())
    folders = {each for file in (case_files(golden) if golden else ()) for each in file.parents}
    for folder in sorted({root, *(each for each in folders if each.is_relative_to(root))}):
        if (path := folder / "conftest.py").is_file():
            # Many conftest files load only under pytest. That is an error only if the file may hold
            # one of our hooks.
            with _loading(path, is_needed=bool(_MAY_GIVE_HOOKS.search(path.read_bytes()))):
                _register(manager, _import_conftest(path))
    return manager


def _extends_the_gate(entry: EntryPoint) -> bool:
    """Whether a plugin has hooks for us. It is not imported, as that takes seconds for them all."""
    requires = (entry.dist.requires or ()) if entry.dist else ()
    if any(each.replace("_", "-").lower().startswith("pytest-aigate") for each in requires):
        return True
    package, *inner = entry.module.split(".")
    spec = importlib.util.find_spec(package)
    if package == "pytest_aigate" or spec is None or spec.origin is None:
        return False
    module = Path(spec.origin).parent.joinpath(*inner) if inner else Path(spec.origin)
    sources = filter(Path.is_file, (module.with_suffix(".py"), module / "__init__.py"))
    return any(_PREFIX.encode() in each.read_bytes() for each in sources)


@contextmanager
def _loading(what: object, *, is_needed: bool = True) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest.skip and sys.exit raise no Exception
        if is_needed:
            raise ConfigError(f"{what} cannot be loaded: {describe(error)}") from None


def _register(manager: pluggy.PluginManager, plugin: object) -> None:
    if not manager.is_registered(plugin):
        manager.register(plugin)
        named = getattr(plugin, "pytest_plugins", ())
        for name in named.split(",") if isinstance(named, str) else named:
            # Then it is loaded already, if needed.
            is_installed = entry_points(group="pytest11", name=name)
            if name != "pytester" and not is_installed:
                _register(manager, importlib.import_module(name))


def _import_conftest(path: Path) -> ModuleType:
    """Import it as pytest does: as part of its package, if it is in one."""
    base = path.parent
    while base.name.isidentifier() and (base / "__init__.py").is_file():
        base = base.parent
    sys.path.insert(0, str(base))
    if package := path.parent.relative_to(base).parts:
        return importlib.import_module(".".join([*package, "conftest"]))
    spec = importlib.util.spec_from_file_location(f"conftest_{abs(hash(base))}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def listed_paths(root: Path, key: str) -> list[str]:
    """`testpaths` or `pythonpath`, as written in the file that pytest would choose in `root`."""
    for name in (*_FILES, *_SHARED_FILES):
        # A broken file is pytest's to report.
        with suppress(ConfigError, ValueError, AttributeError, RecursionError, configparser.Error):
            if (settings := _settings(root / name)) is not None:
                value = settings.get(key, [])
                return list(map(str, value)) if isinstance(value, list) else shlex.split(value)
    return []


def _settings(path: Path) -> Any:
    """The pytest settings in this file, or None if pytest would pass it over."""
    text = read_text(path)
    if path.name == "pyproject.toml":
        table = parse_toml(text).get("tool", {}).get("pytest")
        return table and table.get("ini_options", table)
    if path.suffix == ".toml":
        return parse_toml(text).get("pytest", {})
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    section = _SHARED_FILES.get(path.name, "pytest")
    if parser.has_section(section):
        return parser[section]
    return None if path.name in _SHARED_FILES else {}
