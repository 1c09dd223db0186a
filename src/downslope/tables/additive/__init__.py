"""`--model additive` on a table: its columns, what is said of its terms, and their saved form."""
