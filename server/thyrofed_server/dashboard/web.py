"""The dashboard's routes, and the guards that a page on loopback needs in a browser."""

import operator
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from thyrofed.errors import InputError
from thyrofed_server.consortium.gateway import read_body
from thyrofed_server.consortium.records import run_key
from thyrofed_server.dashboard.launcher import Launcher
from thyrofed_server.progress import duration, read_live
from thyrofed_server.report.charts import Training, trainings

MAX_FORM_BYTES = 2**20
_COOKIE = "thyrofed"
_INERT = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
)
_PAGE_POLICY = f"{_INERT}; script-src 'self'; connect-src 'self'; form-action 'self'"
_FILES = {"report.html": "text/html", "results.csv": "text/csv", "results.json": "application/json"}


class Dashboard:
    def __init__(
        self, folder: Path, status: Callable[[], dict[str, Any]], stop: Callable[[str, str], Awaitable[bool]]
    ) -> None:
        # Browsers send a cookie to every port of its host. Under a path that no other program on this
        # machine can guess, they send it to none of them.
        self.base, self._token = f"/{secrets.token_hex(8)}/", secrets.token_hex(24)
        self.entrance = f"{self.base}?token={self._token}"
        self._status, self._stop = status, stop
        self._launcher = Launcher(folder, lambda out: any(str(out) == run["out"] for run in status()["runs"]))
        packages = ("thyrofed_server.dashboard", "thyrofed_server.report")
        self._templates = Environment(
            loader=ChoiceLoader([PackageLoader(package) for package in packages]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {"duration": duration, "minute": _minute}
        self._templates.tests["contains"] = operator.contains

    async def answer(self, request: Request) -> Response:
        try:
            response = self._guard(request) or await self._route(request)
        except HTTPException as refusal:
            response = self._page("notice.html", refusal.status_code, message=refusal.detail)
        except (InputError, OSError) as error:
            response = self._page("notice.html", 409, message=str(error))
        response.headers.setdefault("content-security-policy", _PAGE_POLICY)
        response.headers.update(
            {
                "cache-control": "no-store",
                "referrer-policy": "same-origin",
                "x-content-type-options": "nosniff",
            }
        )
        return response

    def _guard(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        # Any port, for tunnels. Any other name is a web site that has pointed itself at this machine.
        if (host.rpartition(":")[0] or host) not in ("127.0.0.1", "localhost", "[::1]"):
            raise HTTPException(403, "Open the dashboard at 127.0.0.1 or localhost.")
        in_address = request.query_params.get("token")
        given = request.cookies.get(_COOKIE, "") if in_address is None else in_address
        if not secrets.compare_digest(given.encode(), self._token.encode()):
            raise HTTPException(401, "Open the link that `thyrofed server dashboard DIR` prints.")
        if in_address is not None:
            response = RedirectResponse(self.base, 303)
            response.set_cookie(_COOKIE, self._token, path=self.base, httponly=True, samesite="lax")
            return response
        if request.method != "GET" and request.headers.get("origin") != f"http://{host}":
            raise HTTPException(403, "This request came from another page than the dashboard's.")
        return None

    async def _route(self, request: Request) -> Response:
        match request.method, *request.scope["path"].removeprefix(self.base).split("/"):
            case "GET", "":
                return self._page("overview.html", status=self._status())
            case "GET", "live.js":
                return FileResponse(Path(__file__).with_name("live.js"), media_type="text/javascript")
            case "GET", "launch":
                return self._page("launch.html", form=secrets.token_hex(16), file="", study="", error="")
            case "POST", "launch":
                return await self._launch(await read_body(request, MAX_FORM_BYTES))
            case "GET", "runs", key:
                return self._run_page(self._run(key))
            case "GET", "runs", key, name if name in _FILES:
                content = (Path(self._run(key)["out"]) / name).read_bytes()
                policy = {"content-security-policy": f"sandbox; {_INERT}; form-action 'none'"}
                return Response(content, headers=policy, media_type=_FILES[name])
            case "POST", "runs", key, "stop":
                out = self._run(key)["out"]
                await self._stop(out, "It was stopped from the dashboard.")
                return self._to_run(out)
            case "POST", "runs", key, "resume":
                await self._launcher.resume(Path(self._run(key)["out"]))
                return self._to_run(self._run(key)["out"])
        raise HTTPException(404, "There is no such page.")

    async def _launch(self, body: bytes) -> Response:
        given = dict(parse_qsl(body.decode(errors="replace")))
        form, file, study = (given.get(field, "") for field in ("form", "file", "study"))
        try:
            return self._to_run(await self._launcher.launch(form, file, study))
        except InputError as error:
            return self._page("launch.html", 422, form=form, file=file, study=study, error=str(error))

    def _run(self, key: str) -> dict[str, Any]:
        status = self._status()
        for run in (*status["runs"], *status["past_runs"]):
            if run["key"] == key:
                return dict(run)
        raise HTTPException(404, "There is no such run. Its folder may have been moved.")

    def _to_run(self, out: Path | str) -> Response:
        return RedirectResponse(f"{self.base}runs/{run_key(Path(out))}", 303)

    def _run_page(self, run: dict[str, Any]) -> Response:
        out = Path(run["out"])
        study = out / "study.yaml"
        settings = study.read_text("utf-8", "replace") if study.exists() else ""
        return self._page("run.html", run=run, settings=settings, output=self._launcher.output(out))

    def _page(self, template: str, code: int = 200, **values: object) -> Response:
        shared = {"base": self.base, "now": time.time(), "trainings_in": _trainings_in}
        return HTMLResponse(self._templates.get_template(template).render(shared | values), code)


def _trainings_in(out: str) -> list[Training]:
    live = read_live(Path(out))
    return trainings(live.rounds if live else ())


def _minute(stamp: float) -> str:
    return f"{datetime.fromtimestamp(stamp).astimezone():%Y-%m-%d %H:%M %Z}"
