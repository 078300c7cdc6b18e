"""What a scan learns about its inputs, to be judged for the run as a whole."""

from dataclasses import dataclass, field

import numpy as np

from scenescore.config.schema import Config
from scenescore.engine.input_notes import InputFaults
from scenescore.errors import InputError
from scenescore.inputs.labels import LabelsMet, check_labels
from scenescore.pixels.tally import Tally
from scenescore.pixels.units import BYTE_MOST, PERCENT_MOST, Family, Span, divisor_for


@dataclass
class Evidence:
    spans: dict[Family, Span] = field(default_factory=dict)
    graded: bool = False  # whether any score is neither 0 nor 1: if not, the predictions are masks
    below_255: float = 0  # the highest stored integer score that is under 255
    labels: dict[tuple[int, str], LabelsMet] = field(default_factory=dict)  # by config entry and role
    class_names: dict[str, set[str]] = field(default_factory=dict)  # by role
    truth_met: set[int] = field(default_factory=set)  # the scenes that a footprint reaches
    digests: dict[int, np.ndarray] = field(default_factory=dict)  # of truth and ground, by scene
    faults: InputFaults = field(default_factory=InputFaults)

    def add_scores(self, tally: Tally, family: Family, divisor: int, file: str) -> None:
        ends = np.concatenate([tally.scores[:2], tally.scores[-2:]], axis=None)
        if len(ends := ends[np.isfinite(ends)]):
            self.graded |= len(tally) > 2 or bool(((ends != 0) & (ends != 1)).any())
            if family == "integer":
                ends = np.rint(ends * divisor)
                self.below_255 = max([self.below_255, *ends[ends < BYTE_MOST].tolist()])
            self._add_span(family, Span((float(ends.min()), file), (float(ends.max()), file)))

    def add_labels(self, key: tuple[int, str], met: LabelsMet) -> None:
        self.labels[key] = self.labels.get(key, met).joined(met)

    def add_digest(self, position: int, digest: np.ndarray) -> None:
        self.digests[position] = self.digests.get(position, 0) + digest

    def add(self, other: "Evidence") -> None:
        for family, span in other.spans.items():
            self._add_span(family, span)
        for key, met in other.labels.items():
            self.add_labels(key, met)
        for role, names in other.class_names.items():
            self.class_names.setdefault(role, set()).update(names)
        for position, digest in other.digests.items():
            self.add_digest(position, digest)
        self.below_255 = max(self.below_255, other.below_255)
        self.graded |= other.graded
        self.truth_met |= other.truth_met
        self.faults.merge(other.faults)

    def check_labels(self, config: Config) -> None:
        for (entry, role), met in self.labels.items():
            check_labels(met, role, getattr(config.scenes[entry], role), config.classes)

    def check_lone_255(self) -> None:
        """Stop if 255 stands alone above a mask or percent: it is likelier nodata than a top score."""
        if divisor_for(self.spans) == 1 or self.below_255 not in (1, PERCENT_MOST):
            return
        highest, file = self.spans["integer"].high
        if highest == BYTE_MOST:
            raise InputError(
                file,
                f"it holds 255 and the run's other scores end at {self.below_255:g}, "
                "so 255 may mean no data or the highest score",
                "give the prediction `nodata: 255` if it means no data, `values: nonzero` if all but 0 are "
                "buildings, or `scale: 0.003921568627451` if the scores are value / 255",
            )

    def _add_span(self, family: Family, span: Span) -> None:
        self.spans[family] = self.spans.get(family, span).joined(span)
