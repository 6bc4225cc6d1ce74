"""Dataset items from JSON Lines, JSON, CSV and TSV files, and back to JSON Lines."""

from evalplane.item_files.columns import Columns
from evalplane.item_files.export import export_line
from evalplane.item_files.fields import item_from_mapping
from evalplane.item_files.reading import read_items

__all__ = ["Columns", "export_line", "item_from_mapping", "read_items"]
