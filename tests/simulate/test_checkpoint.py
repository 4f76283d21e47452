import json
import runpy
import shutil
import subprocess
import sys
from codecs import BOM_UTF8
from functools import partial

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.dummy import DummyRegressor

from skepi import SkepiError
from skepi.exceptions import DataWarning
from skepi.simulate import read_study, run_study

CALLS = []


def draw(random_state):
    return random_state.normal()


def evaluate(model, x):
    CALLS.append(x)
    return {"x": x}


MODELS = {"z": DummyRegressor(), "b": DummyRegressor()}
study = partial(run_study, {"é": draw, "a": draw}, MODELS, evaluate)

EDITS = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "BOM": lambda text: BOM_UTF8 + text,
    "both, cut off": lambda text: BOM_UTF8 + text.replace(b"\n", b"\r\n") + b'{"scen',
    "no last line end": lambda text: text.rstrip(),
    "half a line end": lambda text: text.replace(b"\n", b"\r\n")[:-1],
    "blank lines": lambda text: text.replace(b"\n", b"\n\r\n"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_file_from_an_editor_is_read_and_added_to(tmp_path, edit):
    file, whole = tmp_path / "study", study(3)
    first = study(2, checkpoint=file)
    file.write_bytes(edited := edit(file.read_bytes()))
    assert_frame_equal(read_study(file), first)
    assert file.read_bytes() == edited
    CALLS.clear()
    for _ in range(2):
        assert_frame_equal(study(3, checkpoint=file), whole)
    assert len(CALLS) == 4
    assert_frame_equal(read_study(file), whole)


@pytest.mark.parametrize("start", [b"", BOM_UTF8, b'{"skepi', b'{"skepi study": 1}\r\n'])
def test_a_file_without_fits_is_an_empty_study(tmp_path, start):
    (file := tmp_path / "study").write_bytes(start)
    assert read_study(file).shape == (0, 5)
    assert_frame_equal(study(1, checkpoint=file), read_study(file))


def test_the_last_attempt_at_a_fit_is_read(tmp_path):
    with pytest.warns(DataWarning, match="failed"):
        run_study({"é": draw}, MODELS, lambda *_: 1 / 0, 2, checkpoint=tmp_path / "study")
    study(1, checkpoint=tmp_path / "study")
    assert (read_study(tmp_path / "study").error != "").tolist() == [0, 1, 0, 1, 0, 0]


WRITER = """
import sys
from sklearn.dummy import DummyRegressor
from skepi.simulate import run_study

def evaluate(model, x):
    print("fit", flush=True)
    return {"x": len(input())}

run_study({"c": lambda random_state: 0}, {"z": DummyRegressor()}, evaluate, checkpoint=sys.argv[1])
"""


def test_a_second_writer_is_refused_until_the_first_is_killed(tmp_path):
    file, pipes = tmp_path / "study", dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", WRITER, file], text=True, **pipes) as first:
        try:
            print("abc", file=first.stdin, flush=True)
            assert [first.stdout.readline() for _ in range(2)] == ["fit\n"] * 2
            before = file.read_bytes()
            with pytest.raises(SkepiError, match="Another study is writing"):
                study(1, checkpoint=file)
            assert file.read_bytes() == before
            assert read_study(file).x.tolist() == [3]
        finally:
            first.kill()
    study(1, checkpoint=file)
    assert len(read_study(file)) == 5


def test_a_second_writer_in_the_same_process_is_refused(tmp_path):
    def nested(*_):
        study(1, checkpoint=tmp_path / "study")

    with pytest.raises(SkepiError, match="Another study is writing"):
        run_study({"c": draw}, MODELS, nested, checkpoint=tmp_path / "study", errors="raise")
    assert len(study(1, checkpoint=tmp_path / "study")) == 4


def test_the_released_study_opens_and_resumes(shared, tmp_path):
    file = shutil.copyfile(shared / "released" / "study_v1.jsonl", tmp_path / "study")
    before = file.read_bytes()
    fits = sorted(map(json.loads, before.splitlines()[1:]), key=lambda f: f["estimator"] != "crude")
    rows = read_study(file)
    assert_frame_equal(rows.iloc[:, 3:], pd.DataFrame(f["rows"][0] for f in fits), check_exact=True)
    resumed = runpy.run_path(shared / "released" / "study_v1.py")["study"](file, 4)
    kept = resumed.query("repetition < 3").reset_index(drop=True)
    assert_frame_equal(kept, rows, check_exact=True)
    assert (len(rows), resumed.p_value.count()) == (6, 8)
    assert file.read_bytes().startswith(before)
    assert len(file.read_bytes().splitlines()) == 9
