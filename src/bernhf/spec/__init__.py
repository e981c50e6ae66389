"""The workspace format: reading, checking, patching and writing it."""

from bernhf.spec.geometry import (
    Polynomial,
    axis_edges,
    bin_count,
    is_unbinned,
    polynomial_domain,
)
from bernhf.spec.jsonio import digest, json_bytes, read_json, save
from bernhf.spec.schema import check_schema, schema_path
from bernhf.spec.size_limits import MAX_ORDER
from bernhf.spec.workspace import Workspace, load

__all__ = [
    "MAX_ORDER",
    "Polynomial",
    "Workspace",
    "axis_edges",
    "bin_count",
    "check_schema",
    "digest",
    "is_unbinned",
    "json_bytes",
    "load",
    "polynomial_domain",
    "read_json",
    "save",
    "schema_path",
]
