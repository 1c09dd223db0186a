"""Files that are read and encoded on the workers of a Dask cluster.

Each file is a shard. A worker applies the ordinary reading rules to its shards, and reports counts. Every decision is
then taken once, here, by the code that takes it for a table on one machine.
"""

from downslope.tables.distributed.preparing import prepare_on_cluster

__all__ = ["prepare_on_cluster"]
