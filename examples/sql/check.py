"""The gates of this harness.

`check.py question` passes a question that answers.sql has a reference query for.
`check.py answer` passes a query that gives the reference's rows, on the shop and on altered copies of it.
"""

from __future__ import annotations

import itertools
import os
import random
import re
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

HERE = Path(__file__).parent
COPIES = 3
QUERY_SECONDS = 2
MOST_ROWS = 1000
LONGEST_VALUE = 10_000
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, 33}  # 33: SQLITE_RECURSIVE

Row = tuple[object, ...]


class Rejected(Exception):
    """Its text goes to the next attempt, so it never holds the reference or its rows."""


def read(path: Path | str) -> str:
    return Path(path).read_text(encoding="utf-8-sig", errors="replace")


def plain(question: str) -> str:
    return " ".join(question.casefold().split()).rstrip("?. ")


def references() -> dict[str, str]:
    _, *parts = re.split(r"^[ \t]*--(.*)", read(HERE / "answers.sql"), flags=re.MULTILINE)
    return {plain(question): query_in(query) for question, query in zip(parts[::2], parts[1::2]) if query.strip()}


def reference(question: str) -> str:
    query = references().get(plain(question))
    if query is None:
        raise Rejected(
            "answers.sql has no reference query for this question. Add one, or run `--without gates`, unverified."
        )
    try:
        run(next(shops()), query)
    except Rejected as reason:
        raise Rejected(f"The reference query for this question in answers.sql does not run. {reason}") from None
    return query


def column(shop: sqlite3.Connection, table: str, name: str) -> list[object]:
    return [value for (value,) in shop.execute(f"SELECT {name} FROM {table} ORDER BY id")]


def deal(shop: sqlite3.Connection, table: str, name: str, values: Sequence[object], chance: random.Random) -> None:
    """Gives each row another of the values."""
    ids = column(shop, table, "id")
    shop.executemany(f"UPDATE {table} SET {name} = ? WHERE id = ?", zip(chance.sample(values, len(ids)), ids))


def alter(shop: sqlite3.Connection, chance: random.Random) -> None:
    """Adds rows and changes values and ids, so that a query which is right by luck goes wrong."""
    for table in ("customers", "products", "orders"):
        _, *columns = zip(*shop.execute(f"SELECT * FROM {table}"))
        for number in range(chance.randint(len(columns[0]) // 2, len(columns[0]))):
            row = [chance.choice(values) for values in columns]
            if table != "orders":
                row[0] = f"{row[0]} {number}"
            shop.execute(f"INSERT INTO {table} VALUES (NULL{', ?' * len(row)})", row)
    shop.execute("UPDATE customers SET city = 'Quito' WHERE id = (SELECT MAX(id) FROM customers)")
    shop.execute("UPDATE products SET category = 'music' WHERE id = (SELECT MAX(id) FROM products)")
    shop.execute("DELETE FROM orders WHERE customer_id IN (?, ?) OR product_id = ?", chance.sample(range(1, 15), 3))
    deal(shop, "customers", "city", column(shop, "customers", "city"), chance)
    # No two rows share an age or a price, so "the oldest" and "the most expensive" have one answer.
    deal(shop, "customers", "age", range(18, 80), chance)
    deal(shop, "products", "price", range(1, 80), chance)
    for table, link in (("customers", "customer_id"), ("products", "product_id")):
        ids = column(shop, table, "id")
        moves = list(zip(chance.sample(range(1000, 2000), len(ids)), ids))
        shop.executemany(f"UPDATE {table} SET id = ? WHERE id = ?", moves)
        shop.executemany(f"UPDATE orders SET {link} = ? WHERE {link} = ?", moves)


def shops() -> Iterator[sqlite3.Connection]:
    """The shop, then its altered copies: in memory, and closed to all but reading."""
    for seed in range(COPIES + 1):
        shop = sqlite3.connect(":memory:")
        shop.executescript(read(HERE / "shop.sql"))
        if seed:
            alter(shop, random.Random(seed))
        shop.commit()
        if hasattr(shop, "setlimit"):  # Python 3.11 and later
            shop.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
        shop.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)
        yield shop


def query_in(reply: str) -> str:
    """The first statement of a reply, or of its first code block."""
    fenced = re.search(r"```(?:sql\w*)?(.*?)(?:```|$)", reply, re.DOTALL | re.IGNORECASE)
    text = fenced[1] if fenced else reply
    statements = (text[: end.end()] for end in re.finditer(";", text))
    return next(filter(sqlite3.complete_statement, statements), text).strip()


def run(shop: sqlite3.Connection, query: str) -> list[Row]:
    deadline = time.process_time() + QUERY_SECONDS
    shop.set_progress_handler(lambda: time.process_time() > deadline, 1000)
    try:
        rows = shop.execute(query).fetchmany(MOST_ROWS)
    except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
        raise Rejected(f"SQLite says: {'the query takes too long' if str(error) == 'interrupted' else error}") from None
    return [tuple(round(value, 6) if isinstance(value, float) else value for value in row) for row in rows]


def compare(found: list[Row], expected: list[Row], ordered: bool) -> None:
    """Columns may come in any order."""
    if found and expected and len(found[0]) != len(expected[0]):
        raise Rejected(f"The query selects {len(found[0])} column(s), and the question asks for {len(expected[0])}.")
    if len(found) != len(expected):
        raise Rejected(f"The query gives too {'many' if len(found) > len(expected) else 'few'} rows.")
    arrangements = [list(zip(*columns)) for columns in itertools.permutations(zip(*found))]
    if not any(Counter(rows) == Counter(expected) for rows in arrangements):
        raise Rejected("The query gives the wrong values.")
    if ordered and expected not in arrangements:
        raise Rejected("The rows are in the wrong order.")


def judge(question: str, reply: str) -> list[Row]:
    """The rows that a right answer gives on the shop."""
    query, right = query_in(reply), reference(question)
    ordered = "ORDER BY" in right.upper() and "LIMIT" not in right.upper()
    results = []
    for shop in shops():
        results.append(run(shop, query))
        compare(results[-1], run(shop, right), ordered)
    return results[0]


def main() -> None:
    question = read(os.environ["PIPE_SIGNAL_FILE"])
    try:
        if sys.argv[1:] == ["question"]:
            reference(question)
        else:
            for row in judge(question, read(os.environ["PIPE_OUTPUT_FILE"])):
                print(*row, sep=" | ")
    except Rejected as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main()
