from bernhf.infer.mle import cautions, describe_p
from bernhf.results import join_names as listed

__all__ = ["cautions", "describe_p", "listed"]
