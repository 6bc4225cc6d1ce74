import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from evalplane import limits
from evalplane.errors import Unavailable
from evalplane.v1 import datasets_pb2 as pb
from evalplane_server.datasets import importing
from evalplane_server.datasets.tables import uploaded_items, uploads
from tests.support.raw import SUBJECT, item, refused

DEV, HOLDOUT = pb.SPLIT_DEV, pb.SPLIT_HOLDOUT


def counts(response):
    return response.changes.added, response.changes.replaced, response.changes.unchanged


def test_import_replaces_by_id_or_else_by_input_whatever_the_key_order(api):
    api.import_items(
        [item({"a": 1, "b": 2}, expected=1), item("old", id="q1"), item("same", expected=None)]
    )

    again = api.import_items(
        [
            item({"b": 2, "a": 1}, expected=2),
            item("new", id="q1"),
            item("same", expected=None),
            item(7),
        ]
    )

    assert counts(again) == (1, 2, 1)
    assert again.dataset.dev_items == 4
    assert [(i.input_json, i.expected_json) for i in api.items()] == [
        ('"same"', "null"),
        ('{"b": 2, "a": 1}', "2"),
        ('"new"', ""),
        ("7", ""),
    ]


def test_absent_expected_differs_from_null(api):
    api.import_items([item(1)])
    assert not api.items()[0].HasField("expected_json")
    assert counts(api.import_items([item(1, expected=None)])) == (0, 1, 0)


def test_equal_rows_collapse_and_conflicting_ones_are_refused_by_line(api):
    assert counts(api.import_items([item("a"), item("b"), item("a")])) == (2, 0, 1)
    rows = [item("c", expected=1, line=2), item("d", line=3), item("c", expected=2, line=9)]

    with refused("INVALID_ARGUMENT", "faq.csv line 9 has the same input as faq.csv line 2"):
        api.import_items(rows, source="faq.csv")

    assert len(api.items()) == 2


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (pb.NewItem(), "has no input"),
        (pb.NewItem(input_json="{'a': 1}"), "the input is not JSON"),
        (pb.NewItem(input_json="1", expected_json="NaN"), "NaN is not a JSON number"),
        (pb.NewItem(input_json="[" * 100_000), "nested more than 200"),
        (pb.NewItem(input_json="1", tags=["a\nb"]), "the tag"),
        (pb.NewItem(input_json="1", split=9), "the split 9"),
        (pb.NewItem(input_json="1", expected_json=" " * limits.PAYLOAD_BYTES + "1"), "16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_item_is_named_and_nothing_is_stored(api, backstage, bad, cause):
    first = pb.ImportItemsRequest(target={"dataset": "cases", "subject": SUBJECT}, items=[item(0)])

    for saying in ("item 2: ", cause):
        with refused("INVALID_ARGUMENT", saying):
            api.ImportItems([first, pb.ImportItemsRequest(items=[bad], last=True)])

    assert not api.ListDatasets().datasets
    assert not api.ListSubjects().subjects
    assert not backstage.rows(select(uploaded_items))


def test_import_that_ends_without_last_stores_nothing(api):
    request = pb.ImportItemsRequest(
        target={"dataset": "cases", "subject": SUBJECT}, items=[item(0)]
    )
    with refused("INVALID_ARGUMENT", "nothing was added"):
        api.ImportItems([request])
    assert not api.ListDatasets().datasets


def test_upload_left_by_a_killed_server_is_cleared_after_a_day(api, backstage):
    backstage.execute(uploads.insert().values(started_at=0))
    backstage.write(importing.discard_abandoned)
    assert not backstage.rows(select(uploads))


def test_holdout_fraction_splits_by_input_and_items_keep_their_split(api):
    first = api.import_items([item(n) for n in range(1000)], holdout_fraction=0.3)
    assert 250 < first.dataset.holdout_items < 350
    before = {i.input_json: i.split for i in api.items(unseal=True)}

    again = api.import_items([item(n, expected=n) for n in range(1000)], holdout_fraction=1)

    assert counts(again) == (0, 1000, 0)
    assert again.changes.kept_split == first.dataset.dev_items
    assert {i.input_json: i.split for i in api.items(unseal=True)} == before


def test_replacement_by_id_keeps_the_split_and_the_required_mark(api):
    api.import_items([item("old", id="q", split=HOLDOUT, required=True)])
    api.import_items([item("new", id="q")])
    (stored,) = api.items(unseal=True)
    assert (stored.input_json, stored.split, stored.required) == ('"new"', HOLDOUT, True)


def test_holdout_input_is_never_a_dev_item_of_the_same_subject(api):
    api.import_items([item({"a": 1, "b": 2}, split=HOLDOUT)], "sealed")
    twins = [item("x", id="1", split=DEV), item("x", id="2", split=HOLDOUT)]

    other = api.import_items([item({"b": 2, "a": 1}, split=DEV), *twins], "other")

    assert (other.dataset.dev_items, other.dataset.holdout_items) == (0, 3)
    elsewhere = api.import_items([item("x")], "elsewhere", "harness:another")
    assert elsewhere.dataset.dev_items == 1


def test_proposer_adds_dev_items_and_cannot_touch_the_holdout(api):
    api.import_items([item("secret", id="q", expected=1), item("hidden")], holdout_fraction=1)
    before = api.items(unseal=True)
    proposer = api.as_role("proposer")

    guesses = [item("mine", id="q"), item("secret", expected=2), item("hidden", expected=3)]
    added = proposer.AddItems(dataset="cases", items=guesses)

    assert (*counts(added), added.changes.kept_split) == (1, 0, 2, 0)
    assert [i.input_json for i in proposer.items()] == ['"mine"']
    assert counts(proposer.AddItems(dataset="cases", items=[item("mine too", id="q")])) == (0, 1, 0)
    assert api.items(unseal=True, split=HOLDOUT) == before
    for n in range(2):
        api.import_items([item(f"secret {n}", id="q")])
    assert [i.input_json for i in proposer.items()] == ['"mine too"']
    with refused("PERMISSION_DENIED", "sealed"):
        proposer.ListItems(dataset="cases", split=HOLDOUT, tag="none has it")


def test_proposer_cannot_choose_its_own_gate(api):
    api.import_items([item("must", expected=1, required=True)])
    proposer = api.as_role("proposer")
    for attempt in (
        lambda: proposer.import_items([item(1)], "new"),
        lambda: proposer.import_items([item(1)], holdout_fraction=0),
        lambda: proposer.import_items([item(1, split=HOLDOUT)]),
        lambda: proposer.import_items([item(1, required=True)]),
        lambda: proposer.import_items([item("must", expected=2)]),
    ):
        with refused("PERMISSION_DENIED", "admin"):
            attempt()


def test_dataset_belongs_to_one_subject_and_its_name_is_unique(api):
    api.CreateDataset(name="cases", subject=SUBJECT)
    with refused("ALREADY_EXISTS", '"cases"'):
        api.CreateDataset(name="cases", subject="harness:other")
    with refused("INVALID_ARGUMENT", f"belongs to {SUBJECT}"):
        api.import_items([item(1)], subject="harness:other")
    with refused("INVALID_ARGUMENT", "from 0 to 1"):
        api.CreateDataset(name="more", subject=SUBJECT, holdout_fraction=float("nan"))


def test_concurrent_first_imports_make_no_duplicates(api):
    together = threading.Barrier(6)

    def one_import(_):
        together.wait()
        return api.import_items([item(n) for n in range(50)]).changes.added

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(one_import, range(6))) == 50
    assert len(api.items()) == 50


def test_repeated_request_id_gives_the_first_answer_and_refuses_other_items(api):
    first = api.import_items([item(1)], request_id="once")
    assert api.import_items([item(1)], request_id="once") == first
    with refused("INVALID_ARGUMENT", "another request"):
        api.import_items([item(2)], request_id="once")


def test_value_typed_for_grpcurl_is_stored_as_json(api):
    api.CreateDataset(name="cases", subject=SUBJECT)
    typed = pb.NewItem(expected={"number_value": 219})
    typed.input.struct_value.update({"order": "A1"})

    api.AddItems(dataset="cases", items=[typed])

    assert [(i.input_json, i.expected_json) for i in api.items()] == [('{"order":"A1"}', "219")]


def test_new_inputs_still_replace_and_clash_by_their_ids(api):
    with refused("INVALID_ARGUMENT", "item 2 has the same id as item 1"):
        api.import_items([item("a", id="q"), item("b", id="q")])
    api.import_items([item("a", id="q")])

    assert counts(api.import_items([item("b"), item("c")])) == (2, 0, 0)
    assert counts(api.import_items([item("d"), item("e", id="q")])) == (1, 1, 0)
    assert [stored.input_json for stored in api.items()] == ['"b"', '"c"', '"d"', '"e"']


def test_import_fails_whole_if_storing_any_message_does(api, monkeypatch):
    gather = importing._gather

    def failing_on_the_first(tx, rows):
        if rows[0][1] == 1:
            raise Unavailable("the disk is full")
        gather(tx, rows)

    monkeypatch.setattr(importing, "_gather", failing_on_the_first)
    first = pb.ImportItemsRequest(target={"dataset": "cases", "subject": SUBJECT}, items=[item(0)])
    for more in ([], [item(1)]):
        with refused("UNAVAILABLE", "the disk is full"):
            api.ImportItems([first, pb.ImportItemsRequest(items=more, last=True)])

    assert not api.ListDatasets().datasets
