"""The former names of `toy_run` and `tail`."""

from collections.abc import Sequence

from bernhf.arrays import Floats
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.toy_mc.settings import TIE
from bernhf.infer.toy_mc.tail import Tail as ToyP
from bernhf.infer.toy_mc.tail import too_many_failed
from bernhf.infer.toy_mc.toy_run import Columns, ToyRun, Work

__all__ = ["TIE", "ToyP", "ToySample", "Work", "run_toys", "too_many_failed"]


def run_toys(
    fitter: Fitter,
    truth: Floats,
    size: int,
    work: Work,
    stream: Sequence[int] = (),
    label: str = "toys",
) -> Columns:
    """See `ToyRun.grow`."""
    return ToyRun(fitter, truth, work, stream=stream, label=label).grow(size)


class ToySample(ToyRun):
    """See `ToyRun`."""

    def __init__(
        self, fitter: Fitter, truth: Floats, work: Work, stream: Sequence[int] = ()
    ) -> None:
        super().__init__(fitter, truth, work, stream=[0, *stream])

    @property
    def statistics(self) -> Floats:
        """See `ToyRun.drawn`."""
        return self.drawn["statistic"]

    def p(self, observed: float, total: int) -> ToyP:
        """See `ToyRun.tail`."""
        self.grow(max(total, 1))
        return self.tail(observed)

    decisive_p = ToyRun.decisive_tail
