"""Many fits of one table: one for each target, each formula or each group of rows."""
