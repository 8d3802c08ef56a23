"""The operator under faults. SOAK_ROUNDS repeats the random tests with new seeds."""
