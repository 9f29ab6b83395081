"""The words that column names are made of, and what each says."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_VOCABULARY = {
    "voltage": "voltage volt volts potential spannung tension tensione voltaje 电压 電圧 ewe u v e",
    "current": "current curr cur amp amps amperage strom courant corrente corriente 电流 電流 i",
    "power": "power pwr watts leistung puissance potencia 功率 pel p",
    "density": "density dens dichte 密度 j",
    "stack": "stack stapel stk st fc fuelcell pemfc pem pile bz brennstoffzellen dut electrolyser "
    "electrolyzer 电堆 燃料电池 总 total tot gesamt sum",
    "cell": "cell cells zell zelle zellen cellule cv cvm 单体",
    "channel": "ch channel c",
    "mean": "mean avg average gross",
    "load": "load eload last",
    "output": "output out dc",
    "neutral": "measured meas actual act value pv fb feedback terminal we",
    "applied": "applied",
    "setpoint": "set setpoint sp soll cmd command demand target req request control ctrl",
    # A statistic or a derived value; another device; another quantity, sent as volts or mA.
    "other": "ref max maximum min minimum lim limit alarm warn warning range std deviation "
    "diff delta ratio open ocv net eis ripple ir comp corrected drop loss error offset est "
    "pred predicted step loop mode state status cycle index amplitude ece ce counter "
    "pump fan blower lüfter compr bat batt heat humid aux supply bus motor valve dcdc converter "
    "inverter grid mains ac shunt coolant pressure temp thermo flow volumen massen",
}
_KINDS = {word: kind for kind, words in _VOCABULARY.items() for word in words.split()}
_INSIDE = re.compile(
    "|".join(
        word
        for word, kind in _KINDS.items()
        if len(word) > (3 if kind == "other" else 4) and kind in ("other", "voltage", "current")
    )
)
_PIECES = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")


class Word(NamedTuple):
    text: str
    kind: str  # a key of the vocabulary, "index" for a number or a lone letter, or "unknown"

    @property
    def is_symbol(self) -> bool:
        return len(self.text) == 1 and self.text.isascii()


def words_in(name: str) -> list[Word]:
    """`Stack_Voltage`, `StackVoltage` and `Vstack` all come apart."""
    name = re.sub(r"(?i)fuel[\W_]*cell", "fuelcell", unicodedata.normalize("NFKC", name))
    name = re.sub(r"(?i)\bwe\(\d\)", "we", name)  # Autolab numbers its working electrode
    words = []
    for piece in re.findall(r"[^\W_]+", name):
        whole = _known_words(piece.casefold())
        for part in [piece] if whole else _PIECES.findall(piece):
            words += _words_of(part.casefold())
    return words


def _words_of(piece: str) -> list[Word]:
    if known := _known_words(piece):
        return [Word(text, _KINDS[text]) for text in known]
    if piece.isdigit() or len(piece) == 1:
        return [Word(piece, "index")]
    return [Word(piece, "unknown"), *(Word(text, _KINDS[text]) for text in _INSIDE.findall(piece))]


@lru_cache(maxsize=20_000)
def _known_words(piece: str) -> tuple[str, ...]:
    """The piece as a run of known words, of which one at most is a single letter."""
    if piece in _KINDS:
        return (piece,)
    for cut in range(min(len(piece) - 1, 20), 0, -1):
        if piece[:cut] in _KINDS and (rest := _known_words(piece[cut:])):
            words = (piece[:cut], *rest)
            if sum(Word(text, "").is_symbol for text in words) <= 1:
                return words
    return ()
