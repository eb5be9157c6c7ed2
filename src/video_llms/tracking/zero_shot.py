"""Detect, then follow: find a target on a few frames, check the candidates, and follow the best both ways."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from transformers import PreTrainedModel, ProcessorMixin

from ..inference import LocalModel
from ..media import Video
from ..search import DualEncoder
from ..search.moments import evenly
from .checking import Candidate, CropChecker, without_groups, without_loose_boxes
from .detection import Detector, Proposal
from .places import Places, joined
from .segmenter import load_segmenter
from .targets import Target
from .trails import Trail, choose_trails, preference
from .tubes import Tube
from .windows import Window, read_windows

MAX_OBJECTS = 10  # of a plural target
MAX_TRIES = 3  # at a single target, in one window
PROPOSALS_PER_FRAME = 3  # for a single target
FIRST_LOOK_SECONDS = 2.0  # between the frames that the detector always sees
SECOND_LOOK_SECONDS = 0.7  # between those that it sees while the target is not in view
# A proposal is worth checking if it has these shares of the best one's score, and of the threshold.
SHARE_OF_BEST = 0.4
SHARE_OF_THRESHOLD = 0.2
# How much more a candidate must be preferred, in log odds, than the object that is being followed in its frame.
CHALLENGE_MARGIN = 0.5

# These models are loaded when first needed, and all pipelines of this process share them.
_shared_checker = cache(CropChecker)
_shared_segmenter = cache(load_segmenter)


@dataclass(frozen=True)
class TrackingOptions:
    threshold: float
    masks: bool = False


class ZeroShotTracker:
    """It needs no training. `model` is an open-vocabulary detector."""

    default_fps = 5

    def __init__(self, model: PreTrainedModel, processor: ProcessorMixin) -> None:
        self.detector = Detector(model, processor)

    @property
    def encoder(self) -> DualEncoder:
        """The one that checks crops. The index can use it too."""
        return _shared_checker(self.detector.local.model.device).encoder

    def track(
        self, video: Video, sampled: np.ndarray, places: Mapping[Target, Places], options: TrackingOptions
    ) -> dict[Target, list[Tube]]:
        """Follow each target on the frames whose numbers are `sampled`, in its own places."""
        if not places:
            return {}
        self.detector.local.refresh()
        model = self.detector.local.model
        checker = _shared_checker(model.device)
        segmenter = _shared_segmenter(model.device, model.dtype)
        pursuits = [_Pursuit(target, checker, segmenter, options) for target in places]
        all_shots = joined(shot for own in places.values() for shot in own.shots)

        for window in read_windows(video, all_shots, sampled, self.encoder):
            # One pass of the detector over a frame serves every target.
            proposals_at = cache(partial(self._propose, window, list(places)))
            for pursuit in pursuits:
                own = places[pursuit.target]
                is_in_own_shot = window.overlaps(own.shots)
                if window.starts_shot or not is_in_own_shot:
                    pursuit.end_shot()
                if is_in_own_shot:
                    pursuit.advance(window, proposals_at, is_likely=window.overlaps(own.likely))
        for pursuit in pursuits:
            pursuit.end_shot()
        return {pursuit.target: pursuit.tubes for pursuit in pursuits}

    def _propose(self, window: Window, targets: list[Target], sample: int) -> dict[Target, list[Proposal]]:
        return self.detector.propose(window.frames[sample], targets, MAX_OBJECTS)


class _Pursuit:
    """The search for one target, window by window."""

    def __init__(self, target: Target, checker: CropChecker, segmenter: LocalModel, options: TrackingOptions) -> None:
        self.target = target
        self.tubes: list[Tube] = []
        self._checker = checker
        self._segmenter = segmenter
        self._options = options
        # These two are of the current shot.
        self._trails: list[Trail] = []
        self._frame_ids: list[int] = []

    def advance(
        self, window: Window, proposals_at: Callable[[int], dict[Target, list[Proposal]]], is_likely: bool
    ) -> None:
        self._frame_ids += window.frame_ids
        for trail in self._trails:
            trail.extend(window, range(len(window.frames)))
        max_trails = len(self._trails) + (MAX_OBJECTS if self.target.is_plural else MAX_TRIES)

        first_look = _spread(window, FIRST_LOOK_SECONDS if is_likely else math.inf)
        candidates = self._check(window, {sample: proposals_at(sample)[self.target] for sample in first_look})
        self._follow(window, candidates, max_trails)
        if not (is_likely or self._in_view_during(window)):
            return

        # Where nothing is in view, the target may be brief, or may have come back.
        for sample in _spread(window, SECOND_LOOK_SECONDS):
            if sample not in first_look and not self._in_view(window.frame_ids[sample]):
                candidates += self._check(window, {sample: proposals_at(sample)[self.target]})
                self._follow(window, candidates, max_trails)

    def end_shot(self) -> None:
        trails = choose_trails(self._trails, self.target.is_plural)
        for trail in trails[:MAX_OBJECTS]:
            self.tubes.append(Tube(self.target.label, trail.seed.score, self._frame_ids, trail.sightings))
        self._trails = []
        self._frame_ids = []

    def _check(self, window: Window, proposals: dict[int, list[Proposal]]) -> list[Candidate]:
        """The candidates that pass, of the proposals on these samples."""
        best = max((proposal.score for own in proposals.values() for proposal in own), default=0.0)
        needed = max(SHARE_OF_BEST * best, SHARE_OF_THRESHOLD * self._options.threshold)
        limit = MAX_OBJECTS if self.target.is_plural else PROPOSALS_PER_FRAME
        candidates = []
        for sample, own in proposals.items():
            for proposal in own[:limit]:
                if proposal.score >= needed:
                    candidates.append(self._checker.check(window.frames[sample], sample, proposal, self.target))
        passed = [candidate for candidate in candidates if candidate.score >= self._options.threshold]
        if self.target.is_plural:
            passed = without_groups(passed)
        return without_loose_boxes(passed)

    def _follow(self, window: Window, candidates: list[Candidate], max_trails: int) -> None:
        """Start a trail from each candidate that the trails so far do not account for, best first."""
        for candidate in sorted(candidates, key=lambda it: preference(it, self.target), reverse=True):
            self._update_support(window, candidates)
            if len(self._trails) < max_trails and self._is_news(candidate, window.frame_ids[candidate.sample]):
                self._trails.append(Trail(candidate, window, self._segmenter, self._options.masks))
        self._update_support(window, candidates)

    def _update_support(self, window: Window, candidates: list[Candidate]) -> None:
        for candidate in candidates:
            frame_id = window.frame_ids[candidate.sample]
            for trail in self._trails:
                if trail.matches(candidate, frame_id):
                    known = trail.support.get(frame_id, -math.inf)
                    trail.support[frame_id] = max(known, preference(candidate, self.target))

    def _is_news(self, candidate: Candidate, frame_id: int) -> bool:
        in_view = self._in_view(frame_id)
        if self.target.is_plural:
            return len(in_view) < MAX_OBJECTS and not any(trail.covers(candidate, frame_id) for trail in in_view)
        # A trail is judged by this frame if the detector found it here, and else by its start.
        for trail in in_view:
            standing = trail.support.get(frame_id, preference(trail.seed, self.target) - 2 * CHALLENGE_MARGIN)
            if preference(candidate, self.target) < standing + CHALLENGE_MARGIN:
                return False
        return True

    def _in_view_during(self, window: Window) -> bool:
        return any(map(self._in_view, window.frame_ids))

    def _in_view(self, frame_id: int) -> list[Trail]:
        return [trail for trail in self._trails if frame_id in trail.sightings]


def _spread(window: Window, seconds_apart: float) -> list[int]:
    """The samples in the middles of equal parts of the window, which last at most this long."""
    count = max(math.ceil((window.seconds[-1] - window.seconds[0]) / seconds_apart), 1)
    return evenly(range(len(window.frames)), count)
