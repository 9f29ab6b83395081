"""The words that column names are made of, and what each says."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Word(NamedTuple):
    text: str
    kind: str  # a key of the vocabulary, "index" for a number or a lone letter, or "unknown"

    @property
    def is_symbol(self) -> bool:
        return len(self.text) == 1 and self.text.isascii()


class Vocabulary:
    """Words by kind. One that ends in * is also found inside a word that is not known."""

    def __init__(self, **words_of_kind: str) -> None:
        entries = {word: kind for kind, words in words_of_kind.items() for word in words.split()}
        self._kinds = {word.rstrip("*"): kind for word, kind in entries.items()}
        self._inside = re.compile("|".join(word[:-1] for word in entries if word.endswith("*")))
        formulas = "".join(f"{word.upper()}|" for word in entries if word[-1].isdigit())
        self._pieces = re.compile(formulas + r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
        self._compound = lru_cache(maxsize=20_000)(self._split_compound)

    def words_in(self, name: str) -> list[Word]:
        """The words of a name. `Stack_Voltage`, `StackVoltage` and `Vstack` each give two."""
        name = re.sub(r"(?i)fuel[\W_]*cell", "fuelcell", unicodedata.normalize("NFKC", name))
        name = re.sub(r"(?i)\bwe\(\d\)", "we", name)  # Autolab numbers its working electrode
        words = []
        for piece in re.findall(r"[^\W_]+", name):
            parts = [piece] if self._compound(piece.casefold()) else self._pieces.findall(piece)
            for part in parts:
                words += self._words_of(part.casefold())
        return words

    def _words_of(self, piece: str) -> list[Word]:
        if known := self._compound(piece):
            return [Word(text, self._kinds[text]) for text in known]
        if piece.isdigit() or len(piece) == 1:
            return [Word(piece, "index")]
        inside = (Word(text, self._kinds[text]) for text in self._inside.findall(piece))
        return [Word(piece, "unknown"), *inside]

    def _split_compound(self, piece: str) -> tuple[str, ...]:
        """The piece as a run of known words, of which one at most is a single letter."""
        if piece in self._kinds:
            return (piece,)
        for cut in range(min(len(piece) - 1, 20), 0, -1):
            if piece[:cut] in self._kinds and (rest := self._compound(piece[cut:])):
                words = (piece[:cut], *rest)
                if sum(Word(text, "").is_symbol for text in words) <= 1:
                    return words
        return ()


ELECTRICAL = Vocabulary(
    voltage="voltage* volt volts* potential* spannung* tension* tensione* voltaje* 电压 電圧 ewe "
    "u v e",
    current="current* curr cur amp amps amperage* strom* courant* corrente* corriente* 电流 電流 i",
    power="power pwr watts leistung puissance potencia 功率 pel p",
    density="density dens dichte 密度 j",
    stack="stack stapel stk st fc fuelcell pemfc pem pile bz brennstoffzellen dut electrolyser "
    "electrolyzer 电堆 燃料电池 总 total tot gesamt sum",
    cell="cell cells zell zelle zellen cellule cv cvm 单体",
    channel="ch channel c",
    mean="mean avg average gross",
    load="load eload last",
    output="output out dc",
    neutral="measured meas actual act value pv fb feedback terminal we",
    applied="applied",
    setpoint="set setpoint sp soll cmd command demand target req request control ctrl",
    # A statistic or a derived value; another device; another quantity, sent as volts or mA.
    other="ref max maximum* min minimum* lim limit* alarm* warn* warning* range* std deviation* "
    "diff* delta* ratio* open* ocv net eis ripple* ir comp* corrected* drop* loss* error* offset* "
    "est pred* predicted* step* loop* mode* state* status* cycle* index* amplitude* ece ce "
    "counter* pump* fan blower* lüfter* compr* bat batt* heat* humid* aux supply* bus motor* "
    "valve* dcdc* converter* inverter* grid* mains* ac shunt* coolant* pressure* temp* thermo* "
    "flow* volumen* massen*",
)
# A second vocabulary: `anode` says nothing of a voltage, and `in` would split `inverter`.
CONDITIONS = Vocabulary(
    temperature="temp* 温度* t",
    pressure="press* druck* 压力* 背压*",
    pressure_symbol="p",
    humidity="humidit* hum humid feucht* hygro* 湿度* rh hr rf",
    stoichiometry="stoi* stöch* stoech* lambda* 计量比* λ",
    dew_point="dew* taupunkt* rosée* rosee* 露点*",
    humidifier="humidifier* befeuchter* bubbler* saturat* dpt",
    cathode="cath* kath* air* luft* oxy* oxid* sauerstoff* 阴极* 空气* o2 ca cat ka",
    anode="anod* hydrogen* wasserstoff* fuel 阳极* 氢* h2 an",
    coolant="cool* kühl* kuehl* kuhl* refroid* water* wat wasser* lye* electrolyte* 冷却* 水* cw "
    "km kw eau koh",
    stack="stack* stapel* cell* zell* plate* pile* operat* 电堆* fuelcell fc st stk",
    inlet="inlet* eintritt* eingang* einlass* vorlauf* entrée* entree* feed* 入口* 进* in ein",
    outlet="outlet* exit* exhaust* return* austritt* ausgang* auslass* abgas* abluft* rücklauf* "
    "ruecklauf* sortie* 出* separator* out aus output aout cout aaus caus",
    setpoint="setpoint* soll* target* demand* 设定* set sp cmd ref",
    supply="supply* storage* dp",
    # Another place or device, a difference, or a statistic.
    elsewhere="ambient* room* umgebung* raum* outdoor* outside* 环境* baro* atmosph* tank* bottle* "
    "cylinder* heat* chiller* radiator* compress* clamp* pump* motor* blower* inverter* converter* "
    "board* batter* nitrogen* diff* delta* drop* loss* rise* 差* error* limit* lock* alarm* warn* "
    "valve* signal* spread* δ* amb env lab hex max min std dev n2 dt cpu pcb oil load line fan",
    # These only look like compounds.
    neutral="int ant cap inp stp inline",
)
