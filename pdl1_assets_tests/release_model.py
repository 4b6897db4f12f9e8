"""An in-memory model of the rules in docs/quality.md. It imports nothing from the product."""

from dataclasses import dataclass, field

# Holds in the order in which overrides lift them.
SUPERSEDED, FILE_REPLACED, MANUAL, CONTROL_FAILED, STAINING, CONTROL_READING, CONTROL_AWAITED = range(7)


@dataclass(eq=False)
class Scan:
    slide_id: str
    file: str
    stain: str
    """clear, weak or strong."""
    is_pale: bool
    """Whether it fails the counterstain check."""
    offered_assay: str
    own_details: dict
    inherited_details: dict = field(default_factory=dict)
    declared_rescan: "Scan | None" = None
    is_overwritten: bool = False
    has_records: bool = False
    has_pixels: bool = False
    is_scored: bool = False
    assay_and_role: tuple | None = None
    manual_holds: set = field(default_factory=set)
    lifted_holds: set = field(default_factory=set)
    signature: tuple | None = None

    @property
    def details(self):
        return self.inherited_details | self.own_details

    @property
    def assay(self):
        return self.details.get("assay") or self.offered_assay


class ReleaseModel:
    def __init__(self):
        self.scans = []
        self.waiting_details = {}
        self.assays_with_baseline = set()

    def get_scan_at(self, file):
        return next((scan for scan in self.scans if scan.file == file and not scan.is_overwritten), None)

    def get_rescans(self, scan):
        return [
            other
            for other in self.scans
            if other is scan.declared_rescan or other.details.get("replaces") == scan.slide_id
        ]

    def get_earlier_scan(self, scan):
        return next((other for other in self.scans if scan in self.get_rescans(other)), None)

    def get_detail(self, scan, column):
        earlier = self.get_earlier_scan(scan)
        return scan.details.get(column) or (earlier and self.get_detail(earlier, column))

    def add_manifest_row(self, file, details):
        scan = self.get_scan_at(file)
        (scan.own_details if scan else self.waiting_details.setdefault(file, {})).update(details)
        self.apply_changes()

    def add_scan(self, slide_id, file, stain, is_pale, assay):
        scan = Scan(slide_id, file, stain, is_pale, assay, self.waiting_details.pop(file, {}))
        if previous := self.get_scan_at(file):
            scan.inherited_details = previous.details
            previous.is_overwritten = True
            if not previous.has_records and not self.get_rescans(previous):
                self.scans.remove(previous)
        self.scans.append(scan)
        self.apply_changes()
        return scan

    def apply_changes(self):
        """Withdraw the results and signatures that depend on a changed assay or role."""
        for scan in self.scans:
            current = (scan.assay, self.get_detail(scan, "control"))
            if scan.assay_and_role not in (None, current):
                self.withdraw_score(scan)
                if scan.assay != scan.assay_and_role[0]:
                    if scan.is_pale and scan.has_pixels:
                        self.expire_wait_overrides(scan)
                    scan.has_pixels, scan.signature = False, None
            scan.assay_and_role = current

    def withdraw_score(self, scan):
        if self.get_reading_faults(scan):
            self.expire_wait_overrides(scan)
        scan.is_scored = False
        scan.lifted_holds.clear()

    def expire_wait_overrides(self, control):
        for scan in self.scans:
            scan.lifted_holds.discard((CONTROL_AWAITED, control.slide_id))

    def accept_baseline(self, assay):
        for scan in self.scans:
            is_first = assay not in self.assays_with_baseline
            if is_first and scan.assay_and_role == (assay, "positive") and self.get_reading_faults(scan):
                self.expire_wait_overrides(scan)
        self.assays_with_baseline.add(assay)

    def score_all(self):
        for scan in self.scans:
            if scan.has_pixels or not scan.is_overwritten:
                scan.has_pixels = scan.is_scored = scan.has_records = True

    def get_reading_faults(self, scan):
        assay, role = scan.assay_and_role
        faults = set()
        if scan.is_scored and role == "negative" and scan.stain != "clear":
            faults.add((CONTROL_READING, "stained"))
        if scan.is_scored and role == "positive":
            if scan.stain == "clear":
                faults.add((STAINING, "unstained"))
            if scan.stain != "strong" and assay in self.assays_with_baseline:
                faults.add((CONTROL_READING, "weak"))
        return faults

    def get_faults(self, scan):
        faults = self.get_reading_faults(scan) | scan.manual_holds
        if scan.is_pale and scan.has_pixels:
            faults.add((STAINING, "pale"))
        return faults - scan.lifted_holds

    def get_batch_holds(self, batch):
        holds = {
            (CONTROL_AWAITED, file)
            for file, details in self.waiting_details.items()
            if details.get("control") and details["batch"] == batch
        }
        for control in self.scans:
            role = self.get_detail(control, "control")
            run_and_role = [
                (self.get_detail(scan, "batch"), self.get_detail(scan, "control"))
                for scan in (control, *self.get_rescans(control))
            ]
            if not role or run_and_role[0] != (batch, role) or (batch, role) in run_and_role[1:]:
                continue
            if faults := self.get_faults(control):
                holds.add((CONTROL_FAILED, control.slide_id, frozenset(faults)))
            elif not control.is_scored or (
                role == "positive" and control.assay not in self.assays_with_baseline
            ):
                holds.add((CONTROL_AWAITED, control.slide_id))
        return holds

    def get_holds(self, scan):
        holds = self.get_faults(scan)
        if self.get_rescans(scan):
            holds.add((SUPERSEDED,))
        if scan.is_overwritten:
            holds.add((FILE_REPLACED, "overwritten"))
        if not self.get_detail(scan, "control"):
            if batch := self.get_detail(scan, "batch"):
                holds |= self.get_batch_holds(batch)
            if self.has_unconfirmed_patient(scan):
                holds.add((FILE_REPLACED, "inherited patient"))
            if self.has_unconfirmed_assay(scan):
                holds.add((FILE_REPLACED, "inherited assay"))
            if self.has_unconfirmed_batch(scan):
                holds.add((FILE_REPLACED, "inherited batch"))
        return holds - scan.lifted_holds

    def has_unconfirmed_patient(self, scan):
        identifying = {"patient", "replaces"}
        return (
            self.get_detail(scan, "patient")
            and identifying & set(scan.inherited_details)
            and not identifying & set(scan.own_details)
            and not any(other.declared_rescan is scan for other in self.scans)
        )

    def has_unconfirmed_assay(self, scan):
        return (
            scan.assay != scan.offered_assay
            and not {"assay", "replaces"} & set(scan.own_details)
            and not any(other.declared_rescan is scan for other in self.scans)
        )

    def has_unconfirmed_batch(self, scan):
        return (
            scan.inherited_details
            and self.get_detail(scan, "batch")
            and not {"batch", "replaces"} & set(scan.own_details)
            and not any(other.declared_rescan is scan for other in self.scans)
        )

    def override(self, scan):
        holds = self.get_holds(scan)
        first_kind = min(hold[0] for hold in holds)
        assert first_kind != SUPERSEDED
        if first_kind == MANUAL:
            scan.manual_holds.clear()
        else:
            scan.lifted_holds |= {hold for hold in holds if hold[0] == first_kind}

    def override_batch(self, batch):
        """Return the scans whose holds were lifted."""
        holds = self.get_batch_holds(batch)
        scans = [
            scan
            for scan in self.get_patient_scans()
            if scan.is_scored and self.get_detail(scan, "batch") == batch and holds - scan.lifted_holds
        ]
        for scan in scans:
            scan.lifted_holds |= holds
        return scans

    def get_patient_scans(self):
        """Return the scans that are neither controls nor superseded."""
        return [
            scan for scan in self.scans if not self.get_detail(scan, "control") and not self.get_rescans(scan)
        ]

    def get_released_scans(self):
        return [scan for scan in self.get_patient_scans() if scan.is_scored and not self.get_holds(scan)]
