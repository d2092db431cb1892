"""The cache: what can be computed again, kept on disk for all jobs. See docs/fitting.md."""

from n3fit.cache.entries import cached, find, is_cached, keep
from n3fit.cache.keys import cache_key
from n3fit.cache.memory import MemoryCache
from n3fit.cache.space import CacheUsage, cache_usage, clear_cache, in_workspace

__all__ = [
    "CacheUsage",
    "MemoryCache",
    "cache_key",
    "cache_usage",
    "cached",
    "clear_cache",
    "find",
    "in_workspace",
    "is_cached",
    "keep",
]
