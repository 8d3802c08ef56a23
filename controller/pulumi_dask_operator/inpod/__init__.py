"""Scripts that run inside users' Pods. The operator ships their text and never imports them.

Each is one file that depends on nothing else of ours, and runs on Python 3.9 and Dask 2024.1 or later.
"""
