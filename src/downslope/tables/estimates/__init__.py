"""What a fit says about its columns, and how sure that is."""
