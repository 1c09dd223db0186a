"""From all the cells of a column of text to the one way of reading it."""
