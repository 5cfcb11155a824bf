"""Loads the hooks of installed plugins and conftest files when pytest is not running."""

from __future__ import annotations

import importlib.util
import sys
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from pytest_aigate import hookspecs
from pytest_aigate.config.locate import golden_folder
from pytest_aigate.errors import ConfigError
from pytest_aigate.golden.golden_set import case_files
from pytest_aigate.text import describe

_PREFIX = "pytest_aigate_"


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """As in pytest, the name alone makes a function a hook."""
        if not name.startswith(_PREFIX) or not callable(getattr(plugin, name)):
            return None
        return super().parse_hookimpl_opts(plugin, name) or {}


def plugin_manager(config: Path, profile: str | None = None) -> pluggy.PluginManager:
    manager = _Manager("pytest")
    manager.add_hookspecs(hookspecs)
    for entry in entry_points(group="pytest11"):
        requires = (entry.dist.requires or ()) if entry.dist else ()
        if any(each.replace("_", "-").lower().startswith("pytest-aigate") for each in requires):
            _register(manager, entry.load())
    root, golden = config.parent, golden_folder(config, profile)
    folders = {each for file in (case_files(golden) if golden else ()) for each in file.parents}
    for folder in sorted({root, *(each for each in folders if each.is_relative_to(root))}):
        if (folder / "conftest.py").is_file():
            _register(manager, _import_conftest(folder))
    return manager


def _register(manager: pluggy.PluginManager, plugin: object) -> None:
    if not manager.is_registered(plugin):
        manager.register(plugin)
        named = getattr(plugin, "pytest_plugins", ())
        for name in [named] if isinstance(named, str) else named:
            if name != "pytester":
                _register(manager, importlib.import_module(name))


def _import_conftest(folder: Path) -> ModuleType:
    path = folder / "conftest.py"
    spec = importlib.util.spec_from_file_location(f"conftest_{abs(hash(folder))}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(folder))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ConfigError(f"{path} cannot be imported: {describe(error)}") from None
    return module
