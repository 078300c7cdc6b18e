import pytest

from scenescore.report.phrases import gate_value
from scenescore.report.text import percent, rate_text, short_names


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.8997, "0.8997"),
        (0.9, "0.900"),
        (0.9004, "0.900"),
        (0.99996, "0.99996"),
        (0.8586, "0.859"),
        (0.0, "0.000"),
    ],
)
def test_a_rate_is_not_rounded_up_to_a_goal_that_it_missed(value, text):
    assert rate_text(value) == text


def test_nor_is_a_percentage_or_a_gates_value():
    assert [percent(share) for share in (0.8997, 0.9197, 0.884)] == ["89.97%", "91.97%", "88.4%"]
    values = [
        gate_value({"line": "overall.pixel.at[0].f1 >= 0.9", "value": v}) for v in (0.89999996, 0.9, 1 / 3)
    ]
    assert values == ["0.89999996", "0.9", "0.333333"]


def test_long_names_keep_the_parts_that_differ():
    names = {
        f"SN2_buildings_train_AOI_{city}_pansharpened_multispectral_img{tile}_predictions_version_final": (
            city,
            tile,
        )
        for city in ("Vegas", "Paris")
        for tile in ("17", "18")
    }
    shown = short_names([*names, "harbour"])
    assert shown["harbour"] == "harbour"
    for name, parts in names.items():
        assert all(part in shown[name] for part in parts) and len(shown[name]) < 45
