"""A fitted model as one SQL query. It is built as a tree, so that users' names and levels are only ever text."""
