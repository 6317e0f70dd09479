import base64
import io
import json
import pickle
import subprocess
import sys
from types import SimpleNamespace

import lmdb
import numpy as np
import pytest
from PIL import Image

from packline import clip
from packline.compat import cn_clip
from packline.core.errors import DataError, UsageError
from tests.support.sources import json_lines, write

VOCAB = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "\u2028", "猫", '"', "cat", "##s", "cafe", *"0123456789"]
MODES = {"1": "RGB", "10": "L", "2": "P", "3": "RGBA", "4": "CMYK", "5": "1", "cat": "LA"}


def picture(seed, mode="RGB"):
    pixels = np.random.default_rng(seed).integers(0, 256, (9 + seed, 31, 4), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, "JPEG" if mode == "CMYK" else "PNG")
    return file.getvalue()


def write_lmdb(folder, entries):
    folder.mkdir(parents=True)
    with lmdb.open(str(folder)) as env, env.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), value)
    return folder


def expected_pixels(data, size):
    image = Image.open(io.BytesIO(data)).resize((size, size), Image.Resampling.BICUBIC).convert("RGB")
    centred = np.asarray(image) / 255 - [0.48145466, 0.4578275, 0.40821073]
    return np.moveaxis(centred / [0.26862954, 0.26130258, 0.27577711], 2, 0)


@pytest.fixture
def split(tmp_path):
    """Seven images, texts and pairs as the old script writes them, a vocabulary, and class folders."""
    images = {str(n): base64.b64encode(picture(n)) for n in range(7)}
    write_lmdb(tmp_path / "imgs", images | {"num_images": b"7"})
    pairs = {str(n): pickle.dumps((6 - n, n, str(n))) for n in range(7)}
    write_lmdb(tmp_path / "pairs", pairs | {"num_samples": b"7"})
    (tmp_path / "texts.jsonl").write_text("\n".join(json.dumps({"text_id": n, "text": n}) for n in range(7)))
    (tmp_path / "vocab.txt").write_text("\n".join(VOCAB) + "\n", "utf-8")
    for n, name in enumerate(["b/z.PNG", "b/deep/a.png", "a/2.png", "a/10.png", "B/x.png", ".cache/y.png"]):
        (tmp_path / "classes" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "classes" / name).write_bytes(picture(n))
    return tmp_path


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
def test_images_match_pillow_in_key_order(tmp_path):
    files = {key: picture(n, mode) for n, (key, mode) in enumerate(MODES.items())}
    entries = {key: base64.urlsafe_b64encode(data).rstrip(b"=") for key, data in files.items()}
    images = clip.Images(write_lmdb(tmp_path / "imgs", entries | {"num_images": b"7"}), resolution=20)
    assert [image_id for image_id, _ in images] == [1, 10, 2, 3, 4, 5, "cat"]
    for index in (6, 0, 3, 3, 1, 2, 5, 4):
        image_id, pixels = images[index]
        assert pixels.dtype == np.float32
        np.testing.assert_allclose(pixels, expected_pixels(files[str(image_id)], 20), atol=1e-5, rtol=0)
    batches = clip.loader(images, 4)
    assert (batches.num_samples, batches.num_batches) == (7, 2)
    assert [list(ids) for ids, _ in batches] == [[1, 10, 2, 3], [4, 5, "cat"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_texts_become_word_pieces(encoding, split):
    lines = [{"text_id": "007", "text": "“CATS”猫 Café dog"}, {"text_id": 8, "text": "猫" * 20}]
    text = "\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    (split / "a.jsonl").write_bytes((text + '\n{"text_id": 9, "text": "\\ud83d"}').encode(encoding))
    texts = clip.Texts(split / "a.jsonl", split / "vocab.txt", context_length=10)
    assert [(text_id, tokens.tolist()) for text_id, tokens in texts] == [
        ("007", [2, 6, 7, 8, 6, 5, 9, 1, 3, 0]),
        (8, [2, 5, 5, 5, 5, 5, 5, 5, 5, 3]),
        (9, [2, 1, 3, 0, 0, 0, 0, 0, 0, 0]),
    ]
    assert texts[0][1].dtype == np.int64


def test_a_callable_tokenizer_gets_the_cleaned_text(split):
    (split / "a.jsonl").write_text('{"text_id": 1, "text": "“A”"}', "utf-8")
    texts = clip.Texts(split / "a.jsonl", lambda texts, context_length: [[*map(ord, texts[0])]], 3)
    assert bytes(texts[0][1].tolist()) == b'"a"'


def test_pairs_join_images_and_texts(split):
    pairs = list(clip.Pairs(split, split / "vocab.txt", resolution=8, context_length=4))
    assert [tokens.tolist() for _, tokens in pairs] == [[2, 10 + n, 3, 0] for n in range(7)]
    np.testing.assert_allclose(pairs[1][0], expected_pixels(picture(5), 8), atol=1e-5)


def test_classes_are_labelled_in_sorted_order(split):
    (split / "classes/b/loop").symlink_to(split / "classes")
    (split / "classes/a/._2.png").write_bytes(b"stray")
    classes = clip.Classes(split / "classes", lambda image: (image.mode, image.height - 9))
    assert classes.classes == ["B", "a", "b"]
    assert list(classes) == [(("RGB", n), label) for n, label in [(4, 0), (3, 1), (2, 1), (0, 2), (1, 2)]]
    np.testing.assert_allclose(
        clip.Classes(split / "classes")[0][0], expected_pixels(picture(4), 224), atol=1e-5
    )


def test_resolutions(tmp_path):
    (tmp_path / "mine.json").write_text('{"image_resolution": 384}')
    models = ["RN50", "ViT-B/16", "ViT-L-14-336", tmp_path / "mine.json"]
    assert list(map(clip.resolution, models)) == [224, 224, 336, 384]
    with pytest.raises(UsageError, match="did you mean 'ViT-H-14'"):
        clip.resolution("ViT-H14")


def test_bad_data_is_named(split):
    code = f"cos\nsystem\n(Vtouch {split}/ran\ntR.".encode()
    values = [code, pickle.dumps([1]), *(pickle.dumps((key, 0, "a")) for key in ("gone", "cut", "page"))]
    write_lmdb(split / "bad/pairs", {str(n): value for n, value in enumerate(values)} | {"num_samples": b"6"})
    write_lmdb(split / "bad/imgs", {"cut": base64.b64encode(picture(1)[:200]), "page": b"PGh0bWw+"})
    pairs = clip.Pairs(split / "bad", split / "vocab.txt")
    messages = [r"os\.system", "is not .image id", "'gone'", "'cut'.*decode", "not an image", "no key '5'"]
    for index, message in enumerate(messages):
        with pytest.raises(DataError, match=message):
            pairs[index]
    assert not (split / "ran").exists()
    (split / "cut.jsonl").write_text('{"text_id": 1, "text": "a"}\n{"text_id": 2, "te')
    with pytest.raises(DataError, match="Line 2"):
        clip.Texts(split / "cut.jsonl", split / "vocab.txt")
    with pytest.raises(UsageError, match="no vocabulary file"):
        clip.Texts(split / "texts.jsonl", "absent/vocab.txt")
    with pytest.raises(UsageError, match="holds pairs"):
        clip.Images(split / "pairs")


def test_a_copy_refuses_a_repacked_store_while_the_original_reads_on(split):
    images = clip.Images(split / "imgs", 8)
    sent = pickle.dumps(images)
    assert pickle.loads(sent)[3][0] == 3
    (split / "imgs").rename(split / "old")
    write_lmdb(split / "imgs", {"3": base64.b64encode(picture(0)), "num_images": b"1"})
    np.testing.assert_allclose(images[3][1], expected_pixels(picture(3), 8), atol=1e-5)
    with pytest.raises(DataError, match="packed again"):
        pickle.loads(sent)[3]


LOADERS = """
import collections, sys
import numpy as np
from torch.utils.data import ConcatDataset, DataLoader
from packline import clip

split, vocab = sys.argv[1], sys.argv[1] + "/vocab.txt"
data = ConcatDataset([
    clip.Images(split + "/imgs", 8), clip.Images(split + "/imgs", 6), clip.Pairs(split, vocab, 8),
    clip.Texts(split + "/texts.jsonl", vocab), clip.Classes(split + "/classes"),
])
def count(records):
    return collections.Counter(tuple(np.asarray(part).tobytes() for part in record) for record in records)
def epoch(start):
    return count(DataLoader(data, batch_size=1, shuffle=True, num_workers=2, multiprocessing_context=start))
unread = epoch("fork")
expected = count(data[index] for index in range(len(data)))
print(len(expected), unread == expected, epoch("fork") == expected, epoch("spawn") == expected)
"""


def test_dataloader_workers_give_each_record_once(split):
    # In a process of its own: forking one in which TensorFlow has started threads can hang.
    result = subprocess.run([sys.executable, "-c", LOADERS, split], capture_output=True, text=True)
    assert result.stdout == "33 True True True\n", result.stderr


def test_the_old_names_give_tensors(split):
    args = SimpleNamespace(image_data=str(split / "imgs"), vision_model="ViT-B/16", img_batch_size=5)
    vars(args).update(
        text_data=split / "texts.jsonl", text_batch_size=7, datapath=split / "classes", num_workers=0
    )
    images = cn_clip.get_eval_img_dataset(args)
    assert [(ids.tolist(), *pixels.shape) for ids, pixels in images.dataloader] == [
        ([0, 1, 2, 3, 4], 5, 3, 224, 224),
        ([5, 6], 2, 3, 224, 224),
    ]
    assert list(images.sampler) == [*range(7)]
    assert cn_clip.EvalImgDataset(args.image_data, 8)[0][1].unsqueeze(0).shape == (1, 3, 8, 8)
    ((_, tokens),) = cn_clip.get_eval_txt_dataset(args, 3, tokenizer=split / "vocab.txt").dataloader
    assert tokens.tolist() == [[2, 10 + n, 3] for n in range(7)]
    ((widths, labels),) = cn_clip.get_zeroshot_dataset(args, lambda image: image.width).dataloader
    assert (widths.tolist(), labels.tolist()) == ([31] * 5, [0, 1, 1, 2, 2])


def test_offline_texts_use_the_installed_vocabulary_and_its_rules(tmp_path, monkeypatch):
    words = [*VOCAB[:4], "iphone", "\U0002b820", "a"]
    write(tmp_path, {"cn_clip/__init__.py": "", "cn_clip/clip/vocab.txt": "\n".join(words)})
    write(tmp_path, {"t.jsonl": json_lines({"text_id": 1, "text": "iPhone\uf8ff a\U0002b820a"})})
    monkeypatch.syspath_prepend(tmp_path)
    texts = cn_clip.EvalTxtDataset(tmp_path / "t.jsonl", 7)
    assert texts[0][1].tolist() == [2, 1, 6, 5, 6, 3, 0]
    assert (texts.max_txt_length, cn_clip._preprocess_text("“A”")) == (7, '"a"')
    assert cn_clip._convert_to_rgb(Image.new("L", (1, 1))).mode == "RGB"
