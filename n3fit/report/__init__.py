"""A fit's HTML report, and the parts from which every other report is made. See docs/report.md."""

from typing import TYPE_CHECKING, Any

from n3fit.report.document import (
    Cell,
    Check,
    Gap,
    Grade,
    Item,
    Plot,
    Table,
    check_replaceable,
    publish,
    write_document,
)

if TYPE_CHECKING:
    from n3fit.report.page import report

__all__ = [
    "Cell", "Check", "Gap", "Grade", "Item", "Plot", "Table",
    "check_replaceable", "publish", "report", "write_document",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """Import `report` when it is asked for, since the other reports need none of a fit's code."""
    if name != "report":
        raise AttributeError(f"module 'n3fit.report' has no attribute {name!r}")
    from n3fit.report.page import report

    return report
