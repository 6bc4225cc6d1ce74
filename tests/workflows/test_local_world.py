import pytest

from evalplane.workflows import Event, EventKind, LocalWorld


@pytest.fixture(params=["memory", "folder"])
def world(request, tmp_path):
    return LocalWorld(tmp_path / "world" if request.param == "folder" else None)


def test_each_run_keeps_its_own_events(world):
    events = [Event(EventKind.STARTED, run, value={"é": "\u2028"}) for run in ("a", "../b", "a")]
    for event in events:
        world.append(event)

    assert world.run_ids() == ["../b", "a"]
    assert (world.events("a"), world.events("unknown")) == (events[::2], [])


@pytest.mark.parametrize("value", [{1}, {(1, 2): 3}])
def test_value_that_is_not_json_is_kept_as_its_repr(world, value):
    world.append(Event(EventKind.STARTED, "a", value=value))
    assert world.events("a")[0].value == repr(value)


def test_folder_is_read_back_after_a_crash_in_mid_line(tmp_path):
    event = Event(EventKind.STARTED, "a")
    LocalWorld(tmp_path).append(event)
    with (tmp_path / "a.jsonl").open("a") as log:
        log.write('{"kind": "comp')

    assert LocalWorld(tmp_path).events("a") == [event]
