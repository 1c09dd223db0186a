"""The report: one HTML file that needs nothing else, and leads with what the model found."""

from downslope.views.reporting.page import report, write_report

__all__ = ["report", "write_report"]
