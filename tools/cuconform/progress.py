"""How a run tells of its progress."""

from cuconform.record import CaseResult, Driver, Gpu


class Listener:
    """Hears how a run is going, always on the thread that called `run_suite`."""

    def note(self, message: str) -> None:
        pass

    def saw_devices(self, uuids: list[str]) -> None:
        pass

    def before_pairs(self) -> None:
        """Only cases for two GPUs are left, and the run holds no GPU until this returns."""

    def started(self, driver: Driver, gpu: Gpu, cases: int) -> None:
        pass

    def finished(self, result: CaseResult) -> None:
        pass
