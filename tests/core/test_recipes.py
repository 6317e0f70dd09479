import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from packline.core.errors import UsageError
from packline.core.recipe.loading import load_recipe, load_request, shipped_recipes
from packline.pipeline.resolve import resolve
from tests.support.data import write_photos

CLEAN = "source:\n  path: photos/猫\nresize:\n  size: [64, 32]\nsplit: {valid: 0.1}\n"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_photos(tmp_path / "photos/猫", 1)


def written(folder, data):
    (folder / "recipe.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return str(folder / "recipe.yaml")


def resolved(**overrides):
    dotted = {key.replace("__", "."): value for key, value in overrides.items()}
    return resolve(load_request("photos/猫", None, None, dotted))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("photos/", "photos\\"),
        CLEAN.replace("source:", "Source:").replace("size", "SIZE"),
        CLEAN.replace("[64, 32]", "32,064"),
        CLEAN.replace(" ", "\xa0").replace(",\xa0", ","),
        CLEAN.replace("0.1", "10%"),
    ],
)
def test_a_recipe_reads_the_same_however_it_was_saved(photos, tmp_path, data):
    recipe = resolve(load_recipe(written(tmp_path, data), {}))
    assert (recipe.source.path, recipe.resize.size, recipe.split.valid) == (str(photos), (32, 64), 0.1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("resize: {sise: 3}", "did you mean 'resize.size'"),
        ("sorce: {path: x}", "did you mean 'source'"),
        ("output: {size: 3}", "did you mean 'resize.size'"),
        ("resize: {mode: covr}", "did you mean 'cover'"),
        ("resize: {size: 0}", "resize.size should be greater than 0"),
        ("resize: {size: true}", "should be a number"),
        ("split: {valid: 1.5}", "fraction between 0 and 1"),
        ("run: {max_rejects: lots}", "a share such as 1%"),
        ("resize: 256", "resize should hold keys"),
        ("resize: {size: 1}\nresize: {size: 2}", "line 2: 'resize' is given twice"),
        ("resize:\n\tsize: 1", "line 2 is not valid YAML: it has a tab"),
        ('source: {path: "C:\\photos"}', "single quotes"),
        ("- a\n- b", "should hold keys"),
        ("a: !!python/object/apply:os.system [ls]", "not valid YAML"),
        ("a: &a [*a]", "with aliases expanded"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, text, said):
    with pytest.raises(UsageError) as raised:
        load_recipe(written(tmp_path, text), {})
    assert said in str(raised.value)


def test_the_size_limit_counts_aliases_and_can_be_raised(tmp_path, monkeypatch):
    bomb = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else 'x'] * 9)}]\n" for n in range(12))
    with pytest.raises(UsageError, match="PACKLINE_MAX_RECIPE_BYTES"):
        load_recipe(written(tmp_path, bomb), {})
    long = written(tmp_path, f"#{'x' * (1 << 20)}\nresize: {{size: 8}}")
    with pytest.raises(UsageError, match="over 1,048,576 bytes"):
        load_recipe(long, {})
    monkeypatch.setenv("PACKLINE_MAX_RECIPE_BYTES", "2000000")
    assert load_recipe(long, {}).resize.size == (8,)


WORDS = [
    "source",
    "resize",
    "size",
    "split",
    "valid",
    "run",
    "workers",
    "output",
    "roots",
    "schedule",
    "path",
]
SIGNS = [": ", "\n", "\n  ", "- ", "[", "]", "{", "}", ", ", "&a ", "*a", "<<: ", "? ", "!!int ", "!!set "]
VALUES = ["1", "-1", ".inf", ".nan", "null", "yes", "1e999", "2020-13-45", "!!binary ", "!!float ", "\0", "²"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(parts=st.lists(st.sampled_from(WORDS + SIGNS * 2 + VALUES), max_size=12))
def test_any_text_gives_a_recipe_or_one_sentence(tmp_path_factory, parts):
    try:
        recipe = load_recipe(written(tmp_path_factory.getbasetemp(), "".join(parts)), {"resize.size": 8})
    except UsageError as error:
        assert "\n" not in str(error)
    else:
        assert recipe.resize.size == (8,)


@pytest.mark.parametrize("name", shipped_recipes())
def test_each_shipped_recipe_resolves(photos, name):
    recipe = resolve(load_request(name, str(photos), "out", {}))
    assert (recipe.source.path, recipe.output.path) == (str(photos), str(Path("out").absolute()))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ("none", (), "keep", 95)),
        ({"resize__size": 8}, ("cover", (8,), "jpeg", 95)),
        ({"output__quality": 80}, ("none", (), "jpeg", 80)),
        ({"output__format": "infinitygan", "resize__size": 8}, ("crop", (8,), "png", 95)),
        ({"output__format": "diffae"}, ("cover", (256,), "webp", 90)),
        ({"output__format": "diffae", "resize__mode": "none"}, ("none", (), "webp", 90)),
        ({"output__format": "stylegan2"}, ("cover", (128, 256, 512, 1024), "jpeg", 100)),
        (
            {"output__format": "virtex", "output__codec": "png", "resize__size": 8},
            ("short_edge", (8,), "raw", 95),
        ),
    ],
)
def test_a_format_brings_its_defaults(photos, overrides, expected):
    recipe = resolved(**overrides)
    assert (recipe.resize.mode, recipe.resize.size, recipe.output.codec, recipe.output.quality) == expected
    assert recipe.output.path == str(Path("packed/猫").absolute())


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"output__format": "lmbd"}, "did you mean 'lmdb'"),
        ({"output__format": "lsun"}, "does not write"),
        ({"resize__mode": "pad"}, "needs a size"),
        ({"output__format": "tfrecord", "resize__size": "8,16"}, "one image a record"),
        ({"output__format": "folder", "output__codec": "jpeg"}, "always stores png"),
        ({"image__alpha": "keep", "resize__size": 8}, "JPEG holds no alpha"),
        ({"output__shard_records": 5}, "means nothing to the lmdb format"),
        ({"split__train": 5, "split__valid": 0.5}, "needs a valid count"),
        ({"output__path": "photos/猫"}, "is the source"),
        ({"output__path": "${NO_SUCH_VARIABLE}/out"}, "which is not set"),
        ({"output__roots": {"another-host": "/x"}}, "add this host"),
    ],
)
def test_what_cannot_work_is_refused(photos, overrides, said):
    with pytest.raises(UsageError, match=said):
        resolved(**overrides)


def test_paths_expand_and_roots_go_by_host(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("NAME", "cats")
    assert resolved(output__path="~/${NAME}").output.path == "/home/someone/cats"
    roots = {"unspecified": [str(tmp_path), str(photos), "/no/such/disk"]}
    assert resolved(output__roots=roots, output__path="a").output.path == str(photos / "a")
    roots[socket.gethostname()] = "/own"
    assert resolved(output__roots=roots, output__path="a").output.path == "/own/a"
