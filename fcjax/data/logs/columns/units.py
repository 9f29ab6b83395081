"""Units as benches write them, and their size in hours, volts, amperes and watts."""

import re
import unicodedata


def _spellings(sizes: dict[str, float]) -> dict[str, float]:
    return {unit: size for units, size in sizes.items() for unit in units.split()}


HOURS_PER = _spellings(
    {
        "ms msec millisecond milliseconds": 1 / 3_600_000,
        "s sec secs sek second seconds": 1 / 3600,
        "min mins mn minute minutes": 1 / 60,
        "h hr hrs hour hours std": 1.0,
        "d day days": 24.0,
    }
)
VOLTS_PER = _spellings({"v vdc volt volts": 1.0, "mv millivolts": 1e-3, "uv μv": 1e-6, "kv": 1e3})
AMPERES_PER = _spellings({"a adc amp amps ampere amperes": 1.0, "ma": 1e-3, "ka": 1e3})
WATTS_PER = _spellings({"w watt watts": 1.0, "mw": 1e-3, "kw": 1e3})
DENSITY_PER = _spellings({"a/cm2 acm-2 acm2": 1.0, "ma/cm2 macm-2 macm2": 1e-3, "a/m2": 1e-4})
_CONVERTED = {*HOURS_PER, *VOLTS_PER, *AMPERES_PER, *WATTS_PER, *DENSITY_PER}
_OTHERS = re.compile(r"%|.{0,3}c|k|[mk]?(bar|pa|psi)[ag]?|[ns]?l(pm|/mi?n)|m?ohms?|hz|rpm|g/s")
_BRACKETED = re.compile(r"(.*?)[\s_/]*[(\[{]([^(\[{]*)[)\]}]")


def plain_unit(unit: str) -> str:
    """One spelling: lower case, with no brackets, spaces or superscripts."""
    plain = re.sub(r"[\s()\[\]^.·*]", "", unicodedata.normalize("NFKC", unit).lower())
    # Exports garble the ² of cm² in many ways.
    return re.sub(r"/cm[^a-z]*$|/cm[âï].*$", "/cm2", plain.replace("−", "-"))


def is_unit(text: str) -> bool:
    plain = plain_unit(text)
    return plain in _CONVERTED or bool(_OTHERS.fullmatch(plain))


def split_unit(header: str) -> tuple[str, str]:
    """The name and unit in `U (V)`, `U [V]`, `U/V`, `U in V` or `U_V`."""
    header = header.translate(str.maketrans("（）［］【】", "()[][]")).strip()
    if bracketed := _BRACKETED.fullmatch(header):
        return bracketed[1], bracketed[2].strip()
    for mark in re.finditer(r"\s+in\s+|[\s_/,.-]+", header, re.IGNORECASE):
        name, unit = header[: mark.start()], header[mark.end() :]
        plain = plain_unit(unit)
        # In `cell_voltage_min` and `voltage_std` the last word is a statistic.
        statistic = plain in ("min", "std") and not re.search(r"(?i)time|zeit|elapsed|^t$", name)
        if name and plain in _CONVERTED and not statistic:
            return name, unit
    return header, ""
