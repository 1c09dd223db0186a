"""An additive model of a table: its columns, and what is said of its terms."""
