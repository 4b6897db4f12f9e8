"""Random sequences of user actions release the same scores as an independent model, and lose no record.

PDL1_TEST_SEQUENCES sets the number of sequences.
"""

import itertools
import os
from collections import Counter

import pytest
import shapely
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.domain.decisions import Author, ConflictError
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.services.review import annotation_edits, decisions
from pdl1_assets.services.review.signatures import sign_slide
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.batches import BatchFixture, create_stained_section, score_queued_slides
from pdl1_assets_tests.release_model import MANUAL, ReleaseModel

SEQUENCE_COUNT = int(os.environ.get("PDL1_TEST_SEQUENCES", "8"))
ASSAYS = ("resection", "needle")
STRENGTHS = {"strong": 0.8, "weak": 0.4, "clear": 0}
FINAL_CATEGORIES = {
    "5%": "positive",
    "<1%": "negative",
    "0-5%": "indeterminate",
    "not evaluable": "not evaluable",
}
SHAPE = (256, 256)

assays = st.sampled_from(ASSAYS)
batches = st.sampled_from(["B1", "B1", "B2"])
files = st.sampled_from(["a", "b", "c", "d"])
indices = st.integers(0, 11)
roles = st.sampled_from(["", "", "positive", "negative"])
stains = st.sampled_from(list(STRENGTHS))
mostly_false = st.sampled_from([False, False, False, True])


def select_scan(scans, index):
    return scans[index % len(scans)] if scans else None


def query_rows(statement):
    with begin_transaction() as db:
        return [tuple(row) for row in execute_sql(db, statement)]


class LabMachine(RuleBasedStateMachine):
    def __init__(self, deployment, outcomes):
        super().__init__()
        self.batch_fixture = BatchFixture(deployment, ASSAYS[0])
        self.batch_fixture.configure_assay("[staining_limits]\nmin_counterstain = 0.3")
        deployment.write_assay(ASSAYS[1], f'extends = "{ASSAYS[0]}"')
        with begin_transaction() as db:
            execute_sql(db, "DELETE FROM baselines")
        self.model = ReleaseModel()
        self.outcomes = outcomes
        self.serial_numbers = itertools.count()
        self.audit_trail = []

    def create_author(self, person="Ana"):
        return Author(person, f"Reason {next(self.serial_numbers)}")

    def record_decision(self, scan, action, author):
        scan.has_records = True
        self.audit_trail.append((scan.slide_id, action, author.person, author.reason))
        self.outcomes[action] += 1

    def import_row(self, file, **details):
        path = self.batch_fixture.get_path(f"manifest-{next(self.serial_numbers)}.csv")
        path.write_text(f"file,{','.join(details)}\n{file}.svs,{','.join(details.values())}\n")
        import_manifest(path, change_assay=True)
        self.model.add_manifest_row(file, details)

    def add_scan(self, file, stain, is_pale, assay):
        density = create_stained_section(STRENGTHS[stain], SHAPE)
        if is_pale:
            density[(density == create_stained_section(0, SHAPE)).all(axis=2)] *= 0.4
        self.batch_fixture.write_scan(file, density)
        slide_id = register_slide_file(self.batch_fixture.get_path(f"{file}.svs"), assay)
        return self.model.add_scan(slide_id, file, stain, is_pale, assay)

    @initialize(role=st.sampled_from(["positive", "negative"]), stain=stains, assay=assays)
    def start_run(self, role, stain, assay):
        self.import_row("a", batch="B1", control=role)
        self.import_row("b", batch="B1", control="", patient="P1")
        self.add_scan("a", stain, False, ASSAYS[0])
        self.add_scan("b", "strong", False, assay)

    @precondition(lambda self: any(not (s.is_scored or s.is_overwritten) for s in self.model.scans))
    @rule()
    def score_queue(self):
        score_queued_slides()
        self.model.score_all()

    @rule(file=files, stain=stains, is_pale=mostly_false, assay=assays, is_queued=mostly_false)
    def save_scan(self, file, stain, is_pale, assay, is_queued):
        """Save a new file, or overwrite an existing one."""
        self.add_scan(file, stain, is_pale, assay)
        if not is_queued:
            self.score_queue()

    @rule(file=files, batch=batches, role=roles)
    def assign_batch(self, file, batch, role):
        self.import_row(file, batch=batch, control=role)

    @rule(file=files, patient=st.sampled_from(["P1", "P2"]))
    def assign_patient(self, file, patient):
        self.import_row(file, patient=patient)

    @rule(index=indices, by_manifest=mostly_false, is_queued=mostly_false)
    def change_assay(self, index, by_manifest, is_queued):
        scan = select_scan([scan for scan in self.model.scans if not scan.is_overwritten], index)
        assay = ASSAYS[scan.assay == ASSAYS[0]]
        if by_manifest:
            self.import_row(scan.file, assay=assay)
        else:
            register_slide_file(self.batch_fixture.get_path(f"{scan.file}.svs"), assay, change_assay=True)
            scan.offered_assay = assay
            self.model.apply_changes()
        if not is_queued:
            self.score_queue()

    @rule(index=indices, stain=stains, by_manifest=st.booleans())
    def rescan(self, index, stain, by_manifest):
        scan = select_scan([scan for scan in self.model.scans if not self.model.get_rescans(scan)], index)
        file = f"rescan-{next(self.serial_numbers)}"
        if by_manifest:
            self.import_row(file, replaces=scan.slide_id)
        rescan = self.add_scan(file, stain, False, scan.assay)
        if not by_manifest:
            self.supersede(scan, rescan)

    @precondition(lambda self: any(scan.is_overwritten for scan in self.model.scans))
    @rule(index=indices)
    def declare_overwrite_a_rescan(self, index):
        scans = [
            scan for scan in self.model.scans if scan.is_overwritten and not self.model.get_rescans(scan)
        ]
        if scan := select_scan(scans, index):
            rescan = self.model.get_scan_at(scan.file)
            patients = {self.model.get_detail(linked_scan, "patient") for linked_scan in (scan, rescan)} - {
                None
            }
            is_linked = self.model.get_rescans(rescan) or self.model.get_earlier_scan(rescan)
            if not is_linked and scan.assay == rescan.assay and len(patients) < 2:
                self.supersede(scan, rescan)

    @precondition(lambda self: any(scan.declared_rescan for scan in self.model.scans))
    @rule(index=indices)
    def undo_supersede(self, index):
        self.supersede(select_scan([scan for scan in self.model.scans if scan.declared_rescan], index), None)

    def supersede(self, scan, rescan):
        decisions.record_supersession(
            scan.slide_id, rescan and rescan.slide_id, author := self.create_author()
        )
        self.record_decision(scan, "supersede", author)
        scan.declared_rescan = rescan
        if rescan:
            rescan.has_records = True
        self.model.apply_changes()

    @precondition(lambda self: any(scan.assay_and_role[1] == "positive" for scan in self.model.scans))
    @rule(index=indices)
    def accept_baseline(self, index):
        self.score_queue()
        controls = [
            scan
            for scan in self.model.scans
            if (scan.assay_and_role[1], scan.stain, scan.is_pale) == ("positive", "strong", False)
            and not self.model.get_holds(scan)
        ]
        if control := select_scan(controls, index):
            decisions.record_baseline([control.slide_id], author := self.create_author())
            self.record_decision(control, "baseline", author)
            self.model.accept_baseline(control.assay)
            self.score_queue()

    @rule(index=indices)
    def hold(self, index):
        scan = select_scan(self.model.scans, index)
        decisions.add_manual_hold(scan.slide_id, author := self.create_author())
        self.record_decision(scan, "hold", author)
        scan.manual_holds.add((MANUAL, author.reason))

    @precondition(lambda self: any(map(self.model.get_holds, self.model.scans)))
    @rule(index=indices)
    def override(self, index):
        self.score_queue()
        if not (
            scan := select_scan([scan for scan in self.model.scans if self.model.get_holds(scan)], index)
        ):
            return
        author = self.create_author()
        if self.model.get_rescans(scan) or not scan.is_scored:
            with pytest.raises(UsageError):
                decisions.lift_reported_holds(scan.slide_id, author)
        else:
            decisions.lift_reported_holds(scan.slide_id, author)
            self.record_decision(scan, "override", author)
            self.model.override(scan)

    @rule(batch=batches)
    def override_batch(self, batch):
        self.score_queue()
        author = self.create_author()
        if scans := self.model.override_batch(batch):
            decisions.lift_batch_holds(batch, author)
        else:
            with pytest.raises(UsageError):
                decisions.lift_batch_holds(batch, author)
        for scan in scans:
            self.record_decision(scan, "override", author)

    @rule(index=indices, text=st.sampled_from(list(FINAL_CATEGORIES)), person=st.sampled_from(["Ana", "Bo"]))
    def sign(self, index, text, person):
        if not (scan := select_scan(self.model.get_patient_scans(), index)):
            return
        author, replaces = self.create_author(person), None
        if scan.signature and scan.signature[0] != person:
            with pytest.raises(ConflictError):
                sign_slide(scan.slide_id, text, author)
            replaces = scan.signature[2]
        signature = sign_slide(scan.slide_id, text, author, replaces=replaces)
        self.record_decision(scan, "sign", author)
        scan.signature = (person, text, signature.signature_id)

    @rule(index=indices)
    def draw_on_glass(self, index):
        if scan := select_scan([scan for scan in self.model.scans if scan.has_pixels], index):
            author = self.create_author()
            outline = shapely.box(0, 0, 10 + len(self.audit_trail) / 100, 10)
            annotation_edits.save_regions(
                scan.slide_id, [AnnotatedRegion("Ignore*", "exclude", outline)], author, add=True
            )
            self.record_decision(scan, "draw", author)
            self.model.withdraw_score(scan)
            score_queued_slides(scan.slide_id)
            self.model.score_all()

    @invariant()
    def check_released_scores(self):
        released = self.model.get_released_scans()
        assert sorted(
            query_rows("SELECT slide_id, assay, category, final_text FROM current_scores")
        ) == sorted(
            (
                scan.slide_id,
                scan.assay,
                "negative" if scan.stain == "clear" else "positive",
                scan.signature and scan.signature[1],
            )
            for scan in released
        )
        self.outcomes["released"] += len(released)
        self.outcomes["withheld"] += sum(s.is_scored for s in self.model.get_patient_scans()) - len(released)

    @invariant()
    def check_records(self):
        audit_trail = query_rows("SELECT slide_id, action, person, reason FROM audit_trail")
        assert sorted(audit_trail) == sorted(self.audit_trail)
        annotated_ids = [(slide_id,) for slide_id, action, *_ in self.audit_trail if action == "draw"]
        assert sorted(query_rows("SELECT slide_id FROM drawings")) == sorted(annotated_ids)
        assert set(query_rows("SELECT slide_id, signed_by, final_text, final_category FROM signatures")) == {
            (scan.slide_id, *scan.signature[:2], FINAL_CATEGORIES[scan.signature[1]])
            for scan in self.model.get_patient_scans()
            if scan.signature
        }
        assert set(query_rows("SELECT slide_id, patient, batch, control_role FROM slide_status")) == {
            (
                scan.slide_id,
                *(self.model.get_detail(scan, column) for column in ("patient", "batch", "control")),
            )
            for scan in self.model.scans
        }


def test_no_sequence_releases_a_withheld_score_or_loses_a_record(deployment):
    outcomes = Counter()
    run_state_machine_as_test(
        lambda: LabMachine(deployment, outcomes),
        settings=settings(
            max_examples=SEQUENCE_COUNT,
            stateful_step_count=25,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
    print(outcomes)
    assert outcomes["released"]
    assert outcomes["withheld"]
