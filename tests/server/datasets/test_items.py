from tests.support.raw import SUBJECT, item, refused


def test_pages_show_the_dataset_as_it_stood_at_the_first(api):
    api.import_items([item(n, id=f"q{n}") for n in range(5)])
    page = api.ListItems(dataset="cases", page_size=2)
    seen = list(page.items)

    api.import_items([item("changed", id="q0"), item("changed too", id="q4"), item("more")])

    while page.next_page_token:
        page = api.ListItems(dataset="cases", page_size=2, page_token=page.next_page_token)
        seen += page.items
    assert [i.input_json for i in seen] == ["0", "1", "2", "3", "4"]


def test_page_is_cut_by_bytes(api):
    api.import_items([item(f"{n}" + "x" * 900_000) for n in range(5)])
    assert [len(batch.items) for batch in api.ExportItems(dataset="cases")] == [2, 2, 1]


def test_invented_page_token_is_refused(api):
    api.import_items([item(1)])
    for token in ("1", "x.y", "1." + "9" * 30):
        with refused("INVALID_ARGUMENT", "page_token"):
            api.ListItems(dataset="cases", page_token=token)


def test_tag_filter_matches_whole_tags_exactly(api):
    api.import_items(
        [item(1, tags=["refund", "eu"]), item(2, tags=["Refund"]), item(3, tags=["refunds"])]
    )
    (found,) = api.ListItems(dataset="cases", tag="refund").items
    assert found.tags == ["refund", "eu"]
    assert not api.ListItems(dataset="cases", tag="%").items


def test_experiment_keeps_the_items_that_it_started_with(api):
    experiment = api.experiment(3)
    api.UpdateItems(dataset="cases", items=[api.items()[0].number], archive=True)
    api.import_items([item(1, expected="changed"), item("late")])

    given = api.worker().finish()

    assert sorted((run.item.input_json, run.item.expected_json) for run in given) == [
        ("0", ""),
        ("1", ""),
        ("2", ""),
    ]
    assert experiment.items == api.GetDataset(dataset="cases").dataset.dev_items == 3


def test_updating_an_item_of_another_dataset_changes_nothing(api):
    api.import_items([item(1)])
    api.import_items([item(2)], "other")
    numbers = [api.items()[0].number, api.items("other")[0].number]

    with refused("NOT_FOUND", f"no item number {numbers[1]}"):
        api.UpdateItems(dataset="cases", items=numbers, required=True)

    assert not api.items()[0].required


def test_archived_dataset_is_closed_until_it_is_restored(api):
    api.experiment(1)
    api.ArchiveDataset(dataset="cases")

    assert not api.ListDatasets().datasets
    assert api.ListDatasets(include_archived=True, subject=SUBJECT).datasets[0].archived
    assert len(api.items()) == 1
    with refused("FAILED_PRECONDITION", "archived"):
        api.import_items([item(2)])
    with refused("FAILED_PRECONDITION", "archived"):
        api.CreateExperiment(subject=SUBJECT, dataset="cases", candidate="1")
    api.ArchiveDataset(dataset="cases", restore=True)
    assert api.import_items([item(2)]).changes.added == 1
