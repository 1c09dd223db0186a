import numpy as np
import polars as pl
import pytest

from downslope.rows import disk
from downslope.tables.reading import chunks


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def shrink(monkeypatch):
    """From the call on, a few kilobytes count as a large file: read in many pieces, and kept on disk."""

    def shrink(piece=3000):
        monkeypatch.setattr(chunks, "FIRST_CHUNK_BYTES", piece)
        monkeypatch.setattr(chunks, "CHUNK_BYTES", piece)
        monkeypatch.setattr(chunks, "CHUNK_CELLS", piece // 5)
        monkeypatch.setattr(disk, "MEMORY", 0)

    return shrink


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    n = 400
    area, age = rng.normal(120, 30, n).round(1), rng.integers(0, 60, n)
    town = rng.choice(["Monroe", "Ashby", "Windsor"], n)
    signal = 0.02 * (area - 120) - 0.03 * (age - 30) + 0.8 * (town == "Windsor")
    years = rng.uniform(0.5, 3, n).round(2)
    return pl.DataFrame(
        {
            "area": area,
            "age": age,
            "town": town,
            "price": (300 + 50 * signal + rng.normal(0, 20, n)).round(2),
            "sold": np.where(rng.random(n) < 1 / (1 + np.exp(-signal)), "yes", "no"),
            "grade": np.array(["low", "mid", "top"])[np.digitize(signal + rng.logistic(size=n), [-0.5, 1])],
            "years": years,
            "claims": rng.poisson(years * np.exp(0.5 * signal)),
            "copies": rng.integers(1, 4, n),
        }
    )
