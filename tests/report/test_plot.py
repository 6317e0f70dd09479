import numpy as np
from PIL import Image

from packline.tfrecord import Writer
from tests.support.commands import refused, succeeds
from tests.support.data import photo, pixels_of
from tests.support.old_scripts import cropped, write_numbered


def colours(pixels):
    return set(map(tuple, pixels.reshape(-1, 3).tolist()))


def plotted(store, target):
    succeeds("inspect", store, "--plot", target)
    return colours(np.asarray(Image.open(target)))


def test_a_sheet_shows_every_image_despite_a_hole(tmp_path):
    sheet = plotted(write_numbered(tmp_path / "train", [0, 2], length=3), tmp_path / "sheet.png")
    assert all(colours(pixels_of(cropped(photo(number), 16))) <= sheet for number in (0, 2))


def test_arrays_become_curves_and_heat_maps(tmp_path):
    with Writer(tmp_path / "shards", name="fg") as writer:
        writer.write(
            {
                "wave": np.sin(np.arange(5000) / 300),
                "map": np.eye(8, dtype=np.int8),
                "gaps": np.array([1, np.nan, np.inf, 2]),
                "flat": np.zeros((2, 6, 6)),
                "empty": np.zeros(0),
            }
        )
    blue_line, hottest, coldest = (0x1F, 0x5F, 0xA8), (250, 230, 70), (20, 15, 70)
    assert {blue_line, hottest, coldest} <= plotted(tmp_path / "shards/fg-000.tfr", tmp_path / "plot.png")


def test_the_target_must_be_a_png(tmp_path):
    store = write_numbered(tmp_path / "train", [0], length=1)
    assert "ends in .png" in refused("inspect", store, "--plot", tmp_path / "notes.txt")
    assert not (tmp_path / "notes.txt").exists()


def test_text_stays_text_whatever_matplotlib_is_set_to(tmp_path, monkeypatch, capfd):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nfigure.facecolor: red")
    monkeypatch.setenv("MATPLOTLIBRC", str(tmp_path))
    monkeypatch.setenv("PYTHONWARNINGS", "error::UserWarning")
    with Writer(tmp_path / "shards", name="fg") as writer:
        writer.write({"note": "$\\no{$ 猫\x01", "widest": np.array([-1.7e308, 1.7e308])})
    assert (255, 0, 0) not in plotted(tmp_path / "shards/fg-000.tfr", tmp_path / "plot.png")
    assert not capfd.readouterr().err
