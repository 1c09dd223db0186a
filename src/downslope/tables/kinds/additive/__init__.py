"""An additive model of a table: its columns, what is said of its terms, and their saved form."""
