"""What a model call cost: by the project's own price, or else by the bundled price list."""

import contextlib
import functools
from collections.abc import Mapping

from sqlalchemy import delete, func, select

from evalplane.errors import InvalidInput, LimitExceeded
from evalplane.free_text import check_label
from evalplane.v1 import traces_pb2 as pb
from evalplane_server.access import Caller, audit
from evalplane_server.db import Row, Transaction
from evalplane_server.traces.otlp import Call, Span
from evalplane_server.traces.tables import prices

MOST_PRICES = 1000


def overrides(tx: Transaction, project_id: int) -> dict[str, Row]:
    query = select(prices).where(prices.c.project_id == project_id).order_by(prices.c.model)
    return {row.model: row for row in tx.all(query)}


def cost(span: Span, call: Call, own_prices: Mapping[str, Row]) -> float | None:
    """None for an unknown model. Cached tokens are a part of the input's total."""
    output_tokens = span.output_tokens or 0
    input_tokens = max(span.input_tokens or 0, call.cache_reads + call.cache_writes)
    price = own_prices.get(span.model.lower())
    if price is None:
        return _listed_cost(span.model, call, input_tokens, output_tokens) if span.model else None
    cached = price.input if price.cached_input is None else price.cached_input
    fresh = (input_tokens - call.cache_reads) * price.input
    return float(fresh + call.cache_reads * cached + output_tokens * price.output) / 1e6


@functools.lru_cache(maxsize=4096)
def _listed_cost(model: str, call: Call, input_tokens: int, output_tokens: int) -> float | None:
    import genai_prices  # slow to import

    usage = genai_prices.Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=call.cache_reads,
        cache_write_tokens=call.cache_writes,
    )
    # A compatible endpoint's spans name the client's maker, not the model's.
    for provider in dict.fromkeys([call.provider or None, None]):
        with contextlib.suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    return None


def set_price(tx: Transaction, caller: Caller, request: pb.SetPriceRequest) -> None:
    price, in_project = request.price, prices.c.project_id == caller.project_id
    model = check_label(price.model, "the model").lower()
    if request.remove:
        tx.execute(delete(prices).where(in_project, prices.c.model == model))
        audit.record(tx, caller, "price.remove", model)
        return
    if not all(0 <= rate <= 1e9 for rate in (price.input, price.output, price.cached_input)):
        raise InvalidInput("a price must be from 0 to 1e9 US dollars per million tokens")
    cached = price.cached_input if price.HasField("cached_input") else None
    rates = {"input": price.input, "output": price.output, "cached_input": cached}
    row = tx.upsert(prices).values(project_id=caller.project_id, model=model, **rates)
    tx.execute(row.on_conflict_do_update(index_elements=list(prices.primary_key), set_=rates))
    if tx.scalar(select(func.count()).where(in_project)) > MOST_PRICES:
        raise LimitExceeded(f"a project may override {MOST_PRICES:,} prices; remove some")
    audit.record(tx, caller, "price.set", model, f"{price.input:g} in, {price.output:g} out")


def list_prices(tx: Transaction, project_id: int) -> list[pb.Price]:
    return [
        pb.Price(model=row.model, input=row.input, output=row.output, cached_input=row.cached_input)
        for row in overrides(tx, project_id).values()
    ]
