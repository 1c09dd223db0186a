"""From a file as someone saved it to columns of numbers. A large file takes the same steps, a chunk at a time.

1. `sources/` opens the file or data frame, and `layout/` finds the table in it. That gives `Chunk`s of cells.
2. `scanning` stores each chunk as a `Part`, and counts the readings that each column's cells fit.
3. `inference/` chooses one reading for each column: a `Column`.
4. `converting` turns the stored spellings into numbers.
5. `summaries/` marks the totals and means.

`table.read_table` runs them. `cells/` knows how a single cell spells its value.
"""
