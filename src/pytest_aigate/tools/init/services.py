"""Recognises a FastAPI or Node service by its files, and writes a table to start from."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

_TABLE = """
# Your service, from {file}. Make url, body and reply fit it, and name it under [run], as
# candidate = "app" with baseline = "git:origin/main".
[releases.app]
kind = "http"
start = {start}
url = "http://127.0.0.1:{{{{port}}}}{route}"
body = {{ message = "{{{{message}}}}" }}
reply = {{ output = "$.answer" }}
# session = "$.thread_id"   # if it gives each conversation an id; send that as {{{{session}}}}
"""
_FASTAPI = re.compile(r"(?m)^(\w+)(?:: *[\w.]+)? *= *(?:fastapi\.)?FastAPI\(")
_STARTS_NODE = re.compile(r'"start"\s*:\s*"[^"]*\b(node|tsx|ts-node|nest|next|fastify)\b')
_ROUTE = re.compile(r"""\b(?:app|api|router|server|fastify)\.post\(\s*["'`](/[\w/-]*)["'`]""")
_NOT_THE_APPLICATION = re.compile(r"\..*|node_modules|.*venv|env|tests?|docs?|examples?|dist|build")
_DEEPEST = 3


def table_for(root: Path) -> str:
    """Empty if there is no service."""
    for path, text in _sources(root, ".py"):
        if found := _FASTAPI.search(text):
            home = path.parent
            while home != root and home.name.isidentifier() and (home / "__init__.py").exists():
                home = home.parent
            module = ".".join(path.relative_to(home).with_suffix("").parts)
            start = f"uvicorn {module}:{found[1]} --port {{{{port}}}}"
            return _table(root, path, start + _option("--app-dir", home, root), ".py")
    for path, text in _sources(root, "package.json"):
        if _STARTS_NODE.search(text):
            start = "npm start" + _option("--prefix", path.parent, root)
            return _table(root, path, start, ".js", ".mjs", ".ts")
    return ""


def _option(name: str, folder: Path, root: Path) -> str:
    return "" if folder == root else f" {name} {shlex.quote(folder.relative_to(root).as_posix())}"


def _table(root: Path, path: Path, start: str, *endings: str) -> str:
    routes = [each for _, text in _sources(path.parent, *endings) for each in _ROUTE.findall(text)]
    routes.sort(key=lambda route: not re.search("chat|ask|answer|message|query", route))
    file, start = json.dumps(path.relative_to(root).as_posix()), json.dumps(start)
    return _TABLE.format(file=file, start=start, route=next(iter(routes), "/chat"))


def _sources(root: Path, *endings: str) -> Iterator[tuple[Path, str]]:
    for folder, folders, names in os.walk(root):
        is_deep = len(Path(folder).relative_to(root).parts) >= _DEEPEST
        folders[:] = sorted(
            e for e in folders if not (is_deep or _NOT_THE_APPLICATION.fullmatch(e))
        )
        for path in sorted(Path(folder, name) for name in names if name.endswith(endings)):
            if path.is_file() and os.access(path, os.R_OK):
                yield path, path.read_text("utf-8", "replace")
