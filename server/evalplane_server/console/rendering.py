"""The templates' environment. Whatever a template prints is escaped, and made visible."""

import hashlib
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from markupsafe import Markup

from evalplane.cli import report
from evalplane.cli.proposals import trials, wording
from evalplane.cli.tables import counted
from evalplane.client.words import word_for
from evalplane_server.console import charts, diffing, text


class Asset(NamedTuple):
    content: bytes
    media_type: str


ASSETS = {
    name: Asset((files(__package__) / "static" / name).read_bytes(), media_type)
    for name, media_type in (
        ("console.css", "text/css"),
        ("console.js", "text/javascript"),
        ("icon.svg", "image/svg+xml"),
    )
}
_ASSET_URLS = {
    name: f"/static/{name}?v={hashlib.sha256(asset.content).hexdigest()[:12]}"
    for name, asset in ASSETS.items()
}


def render(template: str, context: Mapping[str, Any]) -> str:
    return _environment.get_template(template).render(context)


def _printed(value: object) -> object:
    return value if isinstance(value, Markup) else text.visible(str(value))


def _word(message: Message, field: str) -> str:
    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    return word_for(enum, getattr(message, field)).replace("_", " ")


def _utc(moment: Timestamp) -> str:
    return f"{datetime.fromtimestamp(moment.seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _ago(moment: Timestamp) -> str:
    seconds = time.time() - moment.seconds
    if not -60 < seconds < 14 * 86400:
        return _utc(moment)[: len("YYYY-MM-DD")]
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{report.amount(seconds * 1000, '0.1')} ms"
    return f"{report.amount(seconds, '1')} s"


def _prose(sentence: str) -> Markup:
    """One of the server's sentences, with its `commands` set as code."""
    parts = text.visible(sentence).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part
        for place, part in enumerate(parts)
    )


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    finalize=_printed,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "ago": _ago,
    "amount": report.amount,
    "clipped": text.clipped,
    "counted": counted,
    "duration": _duration,
    "figure": report.figure,
    "interval": report.interval,
    "number": "{:,}".format,
    "prose": _prose,
    "readable": text.readable,
    "sentence": report.sentence,
    "utc": _utc,
    "word": _word,
}
_environment.globals |= {
    "Axis": charts.Axis,
    "assets": _ASSET_URLS,
    "diffing": diffing,
    "trials": trials,
    "versions_compared": report.versions_compared,
    "wording": wording,
}
