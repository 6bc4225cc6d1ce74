from pathlib import Path
from typing import Annotated, Any

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.progress import progress_bar
from evalplane.cli.records import print_json
from evalplane.cli.tables import (
    Figure,
    Prose,
    Row,
    counted,
    local_time,
    preview,
    print_fields,
    print_list,
    print_outcome,
)
from evalplane.cli.terminal import say, tell_note
from evalplane.client.words import word_for
from evalplane.errors import NotFound
from evalplane.item_files import Columns, export_line
from evalplane.v1 import datasets_pb2 as pb

verbs = typer.Typer()

_CHANGES = ("added", "replaced", "unchanged")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Numbers = Annotated[
    list[int],
    typer.Argument(
        metavar="NUMBER...", min=1, max=options.LARGEST_ID, help="As `dataset items` shows them."
    ),
]
OnlySplit = Annotated[options.Split | None, typer.Option(help="Only this split.")]
HoldoutFraction = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="F", help="The share of new inputs that are sealed."),
]


def _column(flag: str, purpose: str) -> Any:
    return typer.Option(flag, metavar="COLUMN", help=purpose)


@verbs.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines, JSON, CSV or TSV.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The dataset.")],
    subject: Annotated[
        str | None, typer.Option("--subject", metavar="SUBJECT", help="Needed for a new dataset.")
    ] = None,
    inputs: Annotated[
        list[str] | None, _column("--input", "The input. Several make an object.")
    ] = None,
    expected: Annotated[str | None, _column("--expected", "The expected value.")] = None,
    id_column: Annotated[str | None, _column("--id", "An id, to replace the item by.")] = None,
    split_column: Annotated[str | None, _column("--split-column", "dev or holdout.")] = None,
    tags: Annotated[str | None, _column("--tags", "The item's tags.")] = None,
    holdout_fraction: HoldoutFraction = None,
    file_format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="jsonl, json, csv or tsv."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252.")] = None,
    as_json: options.Json = False,
) -> None:
    """Add a file's items to a dataset, all or none."""
    size = file.stat().st_size or None
    columns = Columns(inputs or (), expected=expected, id=id_column, split=split_column, tags=tags)
    with connect() as plane, progress_bar("Importing", "bytes") as advance:
        try:
            answer = plane.import_dataset(
                file,
                name=name,
                subject=subject,
                columns=columns,
                holdout_fraction=holdout_fraction,
                format=file_format,
                encoding=encoding,
                on_progress=lambda read: advance(read, size),
                on_note=tell_note,
            )
        except NotFound as error:
            if subject:
                raise
            raise NotFound(f"{error}, or add --subject to create it") from None
    _print_changes(answer, as_json)


@verbs.command()
def create(
    name: Name,
    subject: Annotated[str, typer.Option("--subject", metavar="SUBJECT")],
    holdout_fraction: HoldoutFraction = None,
    as_json: options.Json = False,
) -> None:
    """Make an empty dataset."""
    with connect() as plane:
        made = plane.create_dataset(name, subject=subject, holdout_fraction=holdout_fraction or 0)
    print_outcome(made, f"Created {made.name}, for {made.subject}.", as_json=as_json)


@verbs.command()
def add(
    name: Name,
    input_text: Annotated[str | None, typer.Option("--input", metavar="TEXT")] = None,
    input_json: Annotated[str | None, typer.Option(metavar="JSON")] = None,
    expected_text: Annotated[str | None, typer.Option("--expected", metavar="TEXT")] = None,
    expected_json: Annotated[str | None, typer.Option(metavar="JSON")] = None,
    item_id: Annotated[str | None, typer.Option("--id", metavar="TEXT")] = None,
    split: Annotated[
        options.Split | None, typer.Option(help="Default: by the holdout fraction.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TEXT", help="Repeatable.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Add one item. Its input and expected value are each text or JSON."""
    item = options.text_or_json("input", input_text, input_json)
    if not item:
        raise typer.BadParameter("give --input or --input-json")
    item |= options.text_or_json("expected", expected_text, expected_json)
    labels = {"id": item_id, "split": split and split.value, "tags": tags}
    item |= {key: value for key, value in labels.items() if value}
    with connect() as plane:
        answer = plane.add_items(name, [item])
    _print_changes(answer, as_json)


@verbs.command("list")
def list_datasets(
    subject: options.SubjectFilter = None,
    archived: Annotated[bool, typer.Option("--archived", help="Archived ones too.")] = False,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List datasets, newest first."""
    with connect() as plane:
        datasets = plane.list_datasets(subject=subject, include_archived=archived)
        print_list(datasets, _row, none="No datasets.", limit=limit, as_json=as_json)


@verbs.command()
def show(name: Name, as_json: options.Json = False) -> None:
    """Show a dataset's subject and size."""
    with connect() as plane:
        dataset = plane.get_dataset(name)
    if as_json:
        print_json(dataset)
        return
    fraction, created = f"{dataset.holdout_fraction:g}", local_time(dataset.created_at)
    print_fields({**_row(dataset), "holdout fraction": fraction, "created": created})


@verbs.command()
def items(
    name: Name,
    split: OnlySplit = None,
    tag: Annotated[str | None, typer.Option(metavar="TEXT", help="Only with this tag.")] = None,
    unseal: options.Unseal = False,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List items, in the order added."""

    def row(item: pb.Item) -> Row:
        return {
            "number": Figure(item.number),
            "id": item.id,
            "split": word_for(pb.Split.DESCRIPTOR, item.split) if unseal else "",
            "input": preview(item.input_json),
            "expected": preview(item.expected_json),
            "tags": Prose(", ".join(item.tags)),
            "required": "yes" if item.required else "",
        }

    with connect() as plane:
        found = plane.list_items(name, split=split, tag=tag, unseal=unseal)
        print_list(found, row, none="No such items.", limit=limit, as_json=as_json)


@verbs.command()
def export(
    name: Name, split: OnlySplit = None, unseal: options.Unseal = False, _: options.Json = False
) -> None:
    """Print a JSON line per item, which `import` reads back."""
    with connect() as plane:
        sealed = 0 if unseal or split else plane.get_dataset(name).holdout_items
        for item in plane.export_items(name, split=split, unseal=unseal):
            print(export_line(item))
    if sealed:
        tell_note(f"left out {counted(sealed, 'holdout item')}; an admin can add --unseal")


@verbs.command()
def archive(
    name: Name,
    restore: Annotated[bool, typer.Option("--restore", help="Open it again.")] = False,
    as_json: options.Json = False,
) -> None:
    """Close a dataset to new items and experiments."""
    with connect() as plane:
        dataset = plane.archive_dataset(name, restore=restore)
    print_outcome(dataset, f"{'Restored' if restore else 'Archived'} {name}.", as_json=as_json)


@verbs.command()
def archive_items(name: Name, numbers: Numbers, as_json: options.Json = False) -> None:
    """Take items out. Earlier experiments keep theirs."""
    with connect() as plane:
        dataset = plane.archive_items(name, numbers)
    outcome = f"Archived {counted(len(set(numbers)), 'item')}. {_size(dataset)}"
    print_outcome(dataset, outcome, as_json=as_json)


@verbs.command()
def require_items(
    name: Name,
    numbers: Numbers,
    undo: Annotated[bool, typer.Option("--undo", help="Take the mark off.")] = False,
    as_json: options.Json = False,
) -> None:
    """Mark items as required."""
    with connect() as plane:
        dataset = plane.require_items(name, numbers, required=not undo)
    outcome = f"Marked {counted(len(set(numbers)), 'item')} as {'not ' * undo}required."
    print_outcome(dataset, outcome, as_json=as_json)


def _row(dataset: pb.Dataset) -> Row:
    return {
        "name": dataset.name,
        "subject": dataset.subject,
        "dev": dataset.dev_items,
        "holdout": dataset.holdout_items,
        "archived": "yes" if dataset.archived else "",
    }


def _size(dataset: pb.Dataset) -> str:
    holdout = counted(dataset.holdout_items, "holdout item")
    return f"{dataset.name} has {dataset.dev_items:,} dev and {holdout}."


def _print_changes(answer: pb.AddItemsResponse | pb.ImportItemsResponse, as_json: bool) -> None:
    changes = answer.changes
    if as_json:
        print_json(answer)
    else:
        say(", ".join(f"{getattr(changes, how):,} {how}" for how in _CHANGES) + ".")
        say(_size(answer.dataset))
    if changes.kept_split:
        kept = counted(changes.kept_split, "item")
        tell_note(f"{kept} stayed in the split where the subject first had the same input")
