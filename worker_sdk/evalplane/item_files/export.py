"""A stored item as a line that reads back as the same item."""

import json
import re

from evalplane.item_files.fields import SPLITS
from evalplane.v1.datasets_pb2 import Item

_SPLIT_NAMES = {split: name for name, split in SPLITS.items()}
# JSON allows the first kind only between tokens, and the second only inside strings.
_LINE_BREAK = re.compile(r"[\r\n][ \t]*")
_UNICODE_LINE_BREAK = re.compile("[\x85\u2028\u2029]")


def export_line(item: Item) -> str:
    """Return one line of JSON Lines, without its newline."""
    line = f'{{"input":{item.input_json}'
    if item.HasField("expected_json"):
        line += f',"expected":{item.expected_json}'
    if item.split:
        line += f',"split":"{_SPLIT_NAMES[item.split]}"'
    if item.id:
        line += f',"id":{json.dumps(item.id)}'
    if item.tags:
        line += f',"tags":[{",".join(map(json.dumps, item.tags))}]'
    if item.required:
        line += ',"required":true'
    if "\n" in line or "\r" in line:
        line = _LINE_BREAK.sub("", line)
    if not line.isascii():
        line = _UNICODE_LINE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", line)
    return line + "}"
