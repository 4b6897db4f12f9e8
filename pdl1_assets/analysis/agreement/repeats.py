"""Pair the repeated measurements of a slide: one reader's rounds, and its scans."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pdl1_assets.analysis.agreement.cohort import build_panel, select_usable_reads
from pdl1_assets.domain.agreement import Comparison, Panel
from pdl1_assets.domain.cohort import Case, CohortExclusion, ExclusionScope, Read, Scan, ScanPairs
from pdl1_assets.domain.names import fold_name
from pdl1_assets.domain.validation import ScoreKind

_ScanPair = tuple[Comparison, str, str, Scan, Scan]
"""The comparison, the labels of the later and the earlier scan, and those scans."""


def build_round_panels(cases: Sequence[Case], reads: Sequence[Read]) -> dict[str, Panel]:
    """Return a panel for each reader who read several rounds. Its raters are the round numbers, rising."""
    included = [case for case in cases if case.exclusion is None]
    reads_by_reader = defaultdict(list)
    for read in sorted(select_usable_reads(reads), key=lambda read: read.round):
        if not read.is_consensus:
            reads_by_reader[read.reader].append(read)
    panels = {
        reader: build_panel(included, [read._replace(reader=str(read.round)) for read in own_reads])
        for reader, own_reads in reads_by_reader.items()
        if own_reads[0].round != own_reads[-1].round
    }
    return {reader: panel for reader, panel in panels.items() if len(panel.readers) > 1}


def pair_scans(scans: Sequence[Scan]) -> tuple[list[ScanPairs], list[CohortExclusion]]:
    """`scans` are in order of registration. A pair needs two usable scores of the same kind."""
    scanners = {fold_name(scan.scanner): scan.scanner for scan in scans}
    scans_by_case: dict[str, dict[str, list[Scan]]] = defaultdict(lambda: defaultdict(list))
    for scan in scans:
        scans_by_case[scan.case][scanners[fold_name(scan.scanner)]].append(scan)
    groups: dict[tuple[Comparison, str, str, ScoreKind], list[tuple[Scan, Scan]]] = defaultdict(list)
    exclusions = []
    for scans_by_scanner in scans_by_case.values():
        for comparison, later_label, earlier_label, later, earlier in _list_pairs(
            scans_by_scanner, list(scanners.values())
        ):
            if later.score is None or earlier.score is None:
                problem = "a scan has no usable score"
            elif later.kind != earlier.kind:
                problem = f"one score is {later.kind} and the other {earlier.kind}".replace("_", " ")
            else:
                groups[comparison, later_label, earlier_label, later.kind].append((later, earlier))
                continue
            reason = f"{later_label} against {earlier_label}: {problem}"
            exclusions.append(CohortExclusion(later.slide_id, ExclusionScope.PAIRED_SCANS, reason))
    return [
        ScanPairs(
            *key,
            scores=np.array([[scan.score for scan in pair] for pair in pairs], dtype=float),
            indeterminate=np.array([[scan.indeterminate for scan in pair] for pair in pairs]),
        )
        for key, pairs in sorted(groups.items(), key=lambda group: group[0])
    ], exclusions


def _list_pairs(scans_by_scanner: dict[str, list[Scan]], scanner_order: list[str]) -> Iterator[_ScanPair]:
    """Scanners are compared by their latest usable scans. A repeat is paired with its scanner's first."""
    for first, second in combinations(filter(scans_by_scanner.__contains__, scanner_order), 2):
        earlier, later = (
            max(reversed(scans_by_scanner[scanner]), key=lambda scan: scan.score is not None)
            for scanner in (first, second)
        )
        yield Comparison.BETWEEN_SCANNERS, second, first, later, earlier
    for scanner, (first_scan, *repeats) in scans_by_scanner.items():
        for number, repeat in enumerate(repeats, start=2):
            yield Comparison.REPEAT_SCANS, f"{scanner} scan {number}", f"{scanner} scan 1", repeat, first_scan
