"""The largest input that is read. Past these, reading stops at once with a message."""

MAX_FILES = 20_000
MAX_COLUMNS = 5_000
MAX_NAME_CHARACTERS = 200  # a longer name is cut
MAX_LINE_CHARACTERS = 1_000_000
MAX_PREAMBLE_LINES = 1_000
MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked; a workbook cannot be streamed
MAX_VALUES_IN_MEMORY = 50_000_000  # of a file that has to be sorted or aligned
MAX_SPAN_H = 200_000
MAX_STEPS = 1_000_000
MAX_REDUCED_VALUES = 100_000_000  # steps x load levels x columns
