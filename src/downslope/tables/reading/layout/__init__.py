"""Where the table is on its page: the separator, the header, and the lines that aren't data."""
