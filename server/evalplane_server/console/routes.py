"""Every address of the console."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from evalplane.errors import NotFound
from evalplane_server.console import rendering
from evalplane_server.console.api import Api, Sessions
from evalplane_server.console.endpoints import Endpoint, guarded, signed_in
from evalplane_server.console.pages import (
    datasets,
    experiments,
    inbox,
    project,
    proposals,
    runs,
    signing_in,
    subjects,
    traces,
)
from evalplane_server.console.visit import Visit


class _Id(IntegerConvertor):
    regex = "[0-9]{1,18}"  # fits an int64


register_url_convertor("id", _Id())

SIGNED_IN: dict[str, Callable[..., Awaitable[Response]]] = {
    "GET /": inbox.show,
    "GET /proposals": proposals.show_all,
    "GET /proposals/{proposal_id:id}": proposals.show,
    "POST /proposals/{proposal_id:id}/{verb}": proposals.decide,
    "GET /experiments": experiments.show_all,
    "GET /experiments/{experiment_id:id}": experiments.show,
    "GET /experiments/{experiment_id:id}/runs.csv": experiments.export,
    "POST /experiments/{experiment_id:id}/cancel": experiments.cancel,
    "POST /experiments/{experiment_id:id}/resume": experiments.resume,
    "GET /experiments/{experiment_id:id}/runs/{number:id}": runs.show,
    "GET /experiments/{experiment_id:id}/runs/{number:id}/run.json": runs.download,
    "POST /experiments/{experiment_id:id}/runs/{number:id}/add": runs.add_to_dataset,
    "GET /traces": traces.show_all,
    "GET /traces/{trace_id}": traces.show,
    "GET /traces/{trace_id}/spans/{span_id}": traces.download_span,
    "POST /traces/{trace_id}/add": traces.add_to_dataset,
    "GET /subjects": subjects.show_all,
    "GET /subjects/{name:path}": subjects.show,
    "GET /versions/{name:path}@{number:id}": subjects.show_version,
    "GET /versions/{name:path}@{number:id}.json": subjects.download_version,
    "GET /datasets": datasets.show_all,
    "GET /datasets/{name}": datasets.show,
    "GET /workers": project.show_workers,
    "GET /audit": project.show_audit_log,
    "POST /unseal": signing_in.unseal,
}


def application(api: Api, sessions: Sessions) -> Router:
    endpoints: dict[str, Endpoint] = {
        "GET /static/{name}": _static,
        "GET /sign-in": signing_in.show_form,
        "POST /sign-in": partial(signing_in.sign_in, sessions),
        "POST /sign-out": signed_in(api, sessions, partial(signing_in.sign_out, sessions)),
        **{address: signed_in(api, sessions, view) for address, view in SIGNED_IN.items()},
        "GET /{path:path}": signed_in(api, sessions, _not_found),
    }
    routes = []
    for address, endpoint in endpoints.items():
        method, path = address.split()
        routes.append(Route(path, guarded(endpoint), methods=[method]))
    return Router(routes, redirect_slashes=False)


async def _static(request: Request) -> Response:
    if (asset := rendering.ASSETS.get(request.path_params["name"])) is None:
        raise NotFound("there is no such file")
    # Its URL holds a hash of its content.
    return Response(asset.content, 200, {"cache-control": "max-age=31536000"}, asset.media_type)


async def _not_found(visit: Visit, path: str) -> Response:
    raise NotFound("the console has no such page")
