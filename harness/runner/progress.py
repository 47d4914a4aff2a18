"""What a run tells its watcher. This one watches nothing."""

from harness.runner.cases import Case


class Progress:
    def say(self, news: str) -> None:
        pass

    def phase(self, name: str, total: int) -> None:
        pass

    def downloading(self, model: str, done_bytes: int, total_bytes: int | None) -> None:
        """Called from another thread."""

    def built(self, case: Case) -> None:
        """Once for each variant, with its worst case."""

    def timed(self, case: Case) -> None:
        pass
