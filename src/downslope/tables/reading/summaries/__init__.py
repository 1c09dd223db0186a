"""Rows that summarise others, such as totals and means, and so must never be fitted as data.

It takes positive evidence: a label that isn't an ordinary level of its column, or sums that chance can't give.
"""

from downslope.tables.reading.summaries.finder import with_summaries_marked

__all__ = ["with_summaries_marked"]
