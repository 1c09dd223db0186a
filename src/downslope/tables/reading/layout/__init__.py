"""Where the table is on its page of text or its sheet: the header, and the rows that aren't data."""
