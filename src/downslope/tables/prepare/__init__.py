"""From a table and the options to the rows that a model is fitted to."""
