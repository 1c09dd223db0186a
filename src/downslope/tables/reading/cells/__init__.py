"""How one cell spells a number, a date or a word, and the types that a source declares."""
