"""Real databases. PostgreSQL is started for these tests alone, and listens only on a socket in its own folder."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest

TYPES = {pl.Float64: "DOUBLE PRECISION", pl.Int64: "BIGINT", pl.String: "TEXT", pl.Boolean: "BOOLEAN", pl.Date: "DATE"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, table="t"):
        def quoted(name):
            return '"' + name.replace('"', '""') + '"'

        columns = ", ".join(f"{quoted(name)} {TYPES.get(kind, 'TIMESTAMP')}" for name, kind in frame.schema.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({columns})")
        cells = [cell for row in frame.rows() for cell in row]
        if self.dialect == "sqlite":
            cells = [str(cell) if isinstance(cell, date) else cell for cell in cells]
        row = f"({', '.join(['%s' if self.dialect == 'postgres' else '?'] * frame.width)})"
        self.connection.execute(f"INSERT INTO {quoted(table)} VALUES {', '.join([row] * frame.height)}", cells)

    def ask(self, query):
        cursor = self.connection.execute(query)
        names, rows = [column[0] for column in cursor.description], cursor.fetchall()
        return {name: [row[j] for row in rows] for j, name in enumerate(names)}


@pytest.fixture(scope="session")
def postgres():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        (pytest.fail if os.environ.get("DOWNSLOPE_REQUIRE_ALL") else pytest.skip)("PostgreSQL isn't installed")
    user = "nobody" if os.geteuid() == 0 else None  # it won't run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL, timeout=120)

        run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--locale=C")
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", f"-k {folder} -p 8300 -h '' -F")
        try:
            with psycopg.connect(host=folder, port=8300, user="tester", dbname="postgres", autocommit=True) as own:
                yield own
        finally:
            run("pg_ctl", "stop", "-w", "-m", "immediate")


@pytest.fixture(scope="session", params=["duckdb", "sqlite", "postgres"])
def database(request):
    if request.param == "postgres":
        yield Database("postgres", request.getfixturevalue("postgres"))
        return
    own = sqlite3.connect(":memory:") if request.param == "sqlite" else duckdb.connect(config={"threads": 1})
    with closing(own):
        yield Database(request.param, own)
