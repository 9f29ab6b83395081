import pandas as pd
import pytest

from fcjax.config.resolve import resolve
from fcjax.data.logs.fleets import stack_paths
from fcjax.errors import UserError
from fcjax.studies.stacks.stack import stacks_of

LOG = pd.DataFrame({"Time (h)": range(5), "Voltage (V)": 3.3})


def stacks_with(path, names=("A1", "007")):
    stacks = stacks_of(resolve("fleet", {"fleet.stacks": path}), dict.fromkeys(names, LOG))
    keys = "life.threshold", "data.recoveries", "data.area_cm2"
    return [(stack.name, stack.group, *map(stack.settings.get, keys)) for stack in stacks]


HEADER = "stack,group,life.threshold,data.recoveries,data.area_cm2"
TYPED = {
    "plain": f'{HEADER}\nA1,é,2.95,"48,186",12.5\n007,new,,,\n',
    "title": f"Stack list\nstack\n\n{HEADER}\nA1,é,2.95,48 186,12.5\n,,,,\n007,new\n",
    "commas": f'{HEADER.replace(",", ";")};Notes\nA1;é;2,95;48,186;12,5;"a;\nb"\n007;new\n',
    "spaces": f"{HEADER.replace(',', ', ')}, a b c\nA1, é, 2.95, 48 186, 12.5\n007, new\n",
    "spelling": f"{HEADER.replace(',', chr(9)).upper()}\na1\té\t2.95\t48, 186\t12.5\n7\tnew\n",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252", "workbook"])
@pytest.mark.parametrize("form", TYPED)
def test_a_table_as_typed(tmp_path, form, encoding):
    path = tmp_path / "stacks.csv"
    if encoding == "workbook":
        rows = [[form], HEADER.split(","), ["A1", "é", 2.95, "48,186", 12.5], [7, "new"]]
        pd.DataFrame(map(pd.Series, rows)).to_excel(
            path := path.with_suffix(".xlsx"), header=False, index=False
        )
    else:
        path.write_text(TYPED[form], encoding)
    own, plain = stacks_with(path)
    assert (own, plain[:3]) == (("A1", "é", (2.95,), (48, 186), 12.5), ("007", "new", ()))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("stack,data.cels\nA1,5", "Did you mean data.cells"),
        ("stack,Threshold\nA1,3", "Did you mean life.threshold"),
        ("stack,model.window\nA1,5", "is none of"),
        ("stack,life.initial\nA1,3,3", "more fields"),
        ("stack;forecast.origin_h\nA1;1,200", "decimals or thousands"),
        ("stack;life.threshold\nA1;30,28", "one number or two"),
        ("stack,group\nA1,a\nA1,b", "two rows"),
        ("stack,group\nA1,a\n,b", "no stack"),
        ("name,group\nA1,a", "named stack"),
        ("", "named stack"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, text, said):
    (tmp_path / "stacks.csv").write_text(text)
    with pytest.raises(UserError, match=said):
        stacks_with(tmp_path / "stacks.csv")


def test_no_stack_is_left_out_unsaid(tmp_path):
    LOG.to_csv(tmp_path / "notes_stack.csv")
    (tmp_path / "notes.txt").write_text("Both ran at 70 A.\n")
    assert list(stack_paths(tmp_path)) == ["notes_stack"]
    with pytest.raises(UserError, match="Two stacks of the fleet are named 1"):
        stacks_with(None, (1, "1", 2))
