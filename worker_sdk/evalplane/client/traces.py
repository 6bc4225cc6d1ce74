"""Reading traces, and the prices behind their cost."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from evalplane import json_text
from evalplane.client.transport import Transport, new_request_id
from evalplane.client.words import value_for
from evalplane.v1 import traces_pb2 as pb
from evalplane.v1.traces_pb2_grpc import TraceServiceStub


class TraceCalls(Transport):
    @property
    def _traces(self) -> TraceServiceStub:
        return TraceServiceStub(self._channel)

    def list_traces(
        self,
        *,
        subject: str | None = None,
        version: int | str | None = None,
        source: str | None = None,
        experiment_id: int | None = None,
        run: int | None = None,
        failed: bool | None = None,
        session: str | None = None,
        name: str | None = None,
        since: float | None = None,
        unseal: bool = False,
    ) -> Iterator[pb.Trace]:
        """Latest to arrive first, without spans. `since` is in seconds before now."""
        request = pb.ListTracesRequest(
            subject=subject or "",
            version="" if version is None else str(version),
            source=value_for(pb.TraceSource.DESCRIPTOR, source, "source"),
            experiment_id=experiment_id,
            run=run,
            failed=failed,
            session=session or "",
            name=name or "",
            unseal=unseal,
        )
        if since is not None:
            request.since.FromTimedelta(timedelta(seconds=since))
        return self._list(self._traces.ListTraces, request, lambda page: page.traces)

    def get_trace(self, trace_id: str, *, unseal: bool = False) -> pb.GetTraceResponse:
        """The `trace`, and all of its `spans` in the order of their arrival."""
        request = pb.GetTraceRequest(trace_id=trace_id, unseal=unseal)
        whole = pb.GetTraceResponse()
        for page in self._list(self._traces.GetTrace, request, lambda page: [page]):
            whole.trace.CopyFrom(page.trace)
            whole.spans.extend(page.spans)
        return whole

    def add_trace_item(
        self, trace_id: str, *, dataset: str, expected: object = ..., tags: Iterable[str] = ()
    ) -> pb.AddTraceItemResponse:
        """Add a trace's input to a dataset, as a dev item."""
        request = pb.AddTraceItemRequest(
            trace_id=trace_id, dataset=dataset, tags=tags, request_id=new_request_id()
        )
        if expected is not ...:
            request.expected_json = json_text.dump(expected, "the expected value")
        return self._call(self._traces.AddTraceItem, request)

    def set_price(
        self, model: str, *, input: float, output: float, cached_input: float | None = None
    ) -> pb.Price:
        """In US dollars per million tokens, for spans that arrive from now on."""
        price = pb.Price(model=model, input=input, output=output, cached_input=cached_input)
        self._call(self._traces.SetPrice, pb.SetPriceRequest(price=price))
        return price

    def remove_price(self, model: str) -> None:
        """Go back to the price list."""
        request = pb.SetPriceRequest(price=pb.Price(model=model), remove=True)
        self._call(self._traces.SetPrice, request)

    def list_prices(self) -> Iterator[pb.Price]:
        """The project's overrides."""
        yield from self._call(self._traces.ListPrices, pb.ListPricesRequest()).prices
