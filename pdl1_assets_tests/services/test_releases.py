import pytest
from sqlalchemy.exc import DBAPIError

from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.db.models import get_released_model
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets.services.training import releases
from pdl1_assets.services.training.models import register_model
from pdl1_assets.store.models import get_models_directory

ASSAY = "sp142-breast"


@pytest.fixture
def register(deployment):
    def register(name, content):
        file = deployment.directory / "model.bin"
        file.write_text(content)
        with begin_transaction() as db:
            return register_model(
                db, file, name=name, assay=ASSAY, role="slide_classifier", trained_on=[], details={}
            )

    yield register
    releases.erase_models([ASSAY])


def get_released_name():
    with begin_transaction() as db:
        model = get_released_model(db, ASSAY, "slide_classifier")
    return model and model.name


def test_each_rollback_undoes_one_promotion_and_history_is_kept(register):
    for name in "abc":
        register(name, name)
    released_names = []
    for name in ("a", "b", None, "c", None, None):
        releases.promote_model(name, by="the lab", reason="better") if name else releases.roll_back_model(
            ASSAY
        )
        released_names.append(get_released_name())
    assert released_names == ["a", "b", "a", "c", "a", None]
    history = releases.list_releases(ASSAY)
    assert (len(history), history[0].released_by, history[0].reason) == (6, "the lab", "better")
    with pytest.raises(UsageError, match="no released model"):
        releases.roll_back_model(ASSAY)
    with pytest.raises(DBAPIError, match="never changed"), begin_transaction() as db:
        execute_sql(db, "UPDATE releases SET released_by = 'another'")


def test_a_name_with_several_versions_lists_them(register):
    first, again, second = register("a", "1"), register("a", "1"), register("a", "2")
    assert first == again
    with pytest.raises(UsageError, match=f"{first.model_id}\n  {second.model_id}"):
        releases.promote_model("a")
    assert releases.promote_model(first.model_id).release.model_id == first.model_id


def test_a_changed_file_is_not_released(register):
    (get_models_directory(ASSAY) / register("a", "1").file).write_text("2")
    with pytest.raises(Pdl1Error, match="missing or was changed"):
        releases.promote_model("a")
    assert get_released_name() is None


def test_release_commands_promote_list_and_roll_back(deployment, register):
    model = register("a", "1")
    assert deployment.run_cli("release", "promote", "b").returncode == 2
    assert model.model_id in deployment.run_cli("release", "promote", "a").stdout
    assert (
        f"{model.model_id},{ASSAY},slide_classifier,True"
        in deployment.run_cli("release", "list", "--format", "csv").stdout
    )
    assert "is now none" in deployment.run_cli("release", "rollback", "--assay", ASSAY).stdout
