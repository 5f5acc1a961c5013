"""Harms an embedded store's files, as a failing disk would."""

from pathlib import Path


def data_files(database, *tables):
    """The data file of each part of these tables, the oldest first. Nothing merges them later."""
    database.execute("SYSTEM STOP MERGES")
    rows = database.rows(
        """
        SELECT path FROM system.parts
        WHERE database = currentDatabase() AND table IN {tables:Array(String)}
        ORDER BY min_block_number
        """,
        tables=list(tables),
    )
    assert rows
    return [Path(row["path"], "data.bin") for row in rows]


def truncate(files):
    for file in files:
        # A part that was merged away is removed when the store closes.
        if file.exists():
            file.write_bytes(b"")


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[30] ^= 1
    file.write_bytes(content)
