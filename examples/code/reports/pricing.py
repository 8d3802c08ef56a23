"""A module of the job's own. On a shared cluster it travels to the workers with each task."""


def revenue_of_day(day: int) -> int:
    return sum((day + order) % 50 for order in range(1000))
