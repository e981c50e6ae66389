"""Running tasks here, on several cores, or on a Dask cluster, and showing their progress."""

from bernhf.parallel.cluster import Scheduler
from bernhf.parallel.display import progress
from bernhf.parallel.tasks import inside_a_task
from bernhf.parallel.workers import MAX_JOBS, Workers

__all__ = ["MAX_JOBS", "Scheduler", "Workers", "inside_a_task", "progress"]
