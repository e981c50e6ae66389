"""A search over a mass, or any parameter or patchset: limits, local p0, and the global p-value."""

from bernhf.studies.sweeps.resonance_search.result import SearchPoint, SearchResult
from bernhf.studies.sweeps.resonance_search.run import search

__all__ = ["SearchPoint", "SearchResult", "search"]
