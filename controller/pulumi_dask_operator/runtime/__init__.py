"""What any operator needs, with no knowledge of Dask: API calls, caches, a work queue and a Lease.

Everything runs on one asyncio loop, so a cache never changes between two awaits and nothing takes a lock.
"""
