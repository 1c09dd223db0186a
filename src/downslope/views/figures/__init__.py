"""Each figure, written once: `ds.plot`, the report and the explorer all show these drawings."""
