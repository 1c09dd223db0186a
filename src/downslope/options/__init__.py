"""The options of `fit`, each declared once. Nothing here loads a table's libraries, so `--help` is quick."""
