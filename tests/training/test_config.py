import pytest

from ringfence.errors import InputError
from training.config import TrainConfig


def load(tmp_path, text, **flags):
    (tmp_path / "train.toml").write_text(text)
    return TrainConfig.load(tmp_path / "train.toml", **flags)


def test_flags_override_the_file_and_the_file_the_defaults(tmp_path):
    text = (
        'seed = 3\nmodel = "forest"\nprecision = 0.9\n[forest]\ntrees = 7\n[consisgad]\nscaling = "quantile"'
    )
    config = load(tmp_path, text, seed=0, model=None, alert_rate=0.1)
    assert (config.seed, config.model, config.precision, config.alert_rate) == (0, "forest", None, 0.1)
    assert (config.forest.trees, config.forest.fanout, config.scalings) == (7, 32, ("quantile",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead = 1", "sead"),
        ("[forest]\ntress = 1", "forest.tress"),
        ("[consisgad]\nwidth = 'wide'", "consisgad.width"),
        ("[forest]\nfanout = 33", "forest.fanout must be from 1 to 32"),
        ("model = 'svm'", "'blend'"),
        ("precision = nan", "precision"),
        ("precision = 0.9\nalert_rate = 0.1", "only one"),
        ("seed: 1", "not a TOML file"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)
