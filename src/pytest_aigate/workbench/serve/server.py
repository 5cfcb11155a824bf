"""Puts the service together from guards, API, page and monitoring, and serves it."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from pytest_aigate.reports.html import ASSETS
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import listed
from pytest_aigate.util.validation import dotted
from pytest_aigate.workbench.history.database import Database
from pytest_aigate.workbench.serve import api
from pytest_aigate.workbench.serve.catalog import Catalog
from pytest_aigate.workbench.serve.golden import GoldenCases
from pytest_aigate.workbench.serve.guards import Access, Guard, refusal_response
from pytest_aigate.workbench.serve.jobs import log
from pytest_aigate.workbench.serve.monitoring import monitoring_routes
from pytest_aigate.workbench.serve.results import Results
from pytest_aigate.workbench.serve.reviewing import Reviews
from pytest_aigate.workbench.serve.run_queue import RunQueue
from pytest_aigate.workbench.serve.schemas import Refusal

_REFUSED = (Refusal, ConfigError, RequestValidationError, HTTPException)
_PAGE = Path(__file__).parent / "page"
_PAGE_FILES = {
    "": _PAGE / "index.html",
    "theme.css": ASSETS / "theme.css",
    "make.js": ASSETS / "scripts/make.js",
    **{path.name: path for pattern in ("*.css", "*.js") for path in _PAGE.glob(pattern)},
}


def create_app(config: Path, access: Access, max_running: int = 1, max_queued: int = 20) -> FastAPI:
    catalog = Catalog(config)
    database = Database(catalog.offers()[None].project)
    with database.transaction():
        pass  # a wrong URL is better heard of now than after the first run
    queue = RunQueue(catalog, max_running, max_queued)
    results = Results(catalog, queue, database)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        results.start()
        # In the pool that requests use, so that the first does not wait for it to be made.
        await run_in_threadpool(queue.start, on_end=results.may_have_news.set)
        yield
        await run_in_threadpool(queue.stop)
        results.stop()

    async def refuse(request: Request, error: Exception) -> Response:
        refusal = _as_refusal(error)
        masked = Refusal(refusal.status, catalog.mask(str(refusal)), refusal.run_id)
        response = refusal_response(masked, request.headers)
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    app = FastAPI(
        title="pytest-aigate",
        summary="Start and watch evaluation runs.",
        version=version("pytest-aigate"),
        lifespan=lifespan,
        # Their pages load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys(_REFUSED, refuse),
        generate_unique_id_function=lambda route: route.name,
    )
    # The guard checks the token. This only tells OpenAPI's readers about it.
    described = [Security(HTTPBearer(auto_error=False))] if access.token else []
    app.include_router(api.run_routes(queue, results), dependencies=described)
    app.include_router(api.review_routes(Reviews(catalog, results)), dependencies=described)
    app.include_router(api.case_routes(GoldenCases(catalog)), dependencies=described)
    app.include_router(api.project_routes(catalog, database), dependencies=described)
    app.include_router(monitoring_routes(queue, results))
    for name, path in _PAGE_FILES.items():
        app.add_route(f"/{name}", partial(_page_file, path), include_in_schema=False)
    app.add_middleware(Guard, access=access)
    return app


def _page_file(path: Path, _: Request) -> Response:
    return FileResponse(path)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, RequestValidationError):
        if (first := error.errors()[0])["type"] == "json_invalid":
            where = f"{first['ctx']['error']} at character {first['loc'][1]}"
            return Refusal(422, f"the body is not JSON: {where}")
        problems = [f"{dotted(e['loc'][1:]) or 'body'}: {e['msg']}" for e in error.errors()]
        return Refusal(422, listed(problems))
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, error.detail)
    return error if isinstance(error, Refusal) else Refusal(503, str(error))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        cause = str(error).partition(" (while")[0]
        raise ConfigError(f"{host}:{port}: {cause}; choose another --host or --port") from None
    # Inherited by each connection. Without it, an answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(config: Path, access: Access, port: int, max_running: int, max_queued: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    with _listen(access.host, port) as listener:
        app = create_app(config, access, max_running, max_queued)
        host = f"[{access.host}]" if ":" in access.host else access.host
        needs = ", to those with the token" if access.token else ""
        print(f"Serving {config} on http://{host}:{listener.getsockname()[1]}{needs}", flush=True)
        settings = uvicorn.Config(
            app, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=2
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(settings).run([listener])
