"""One limit for each resource that input can exhaust. docs/limits.md says what each applies to."""

# Memory
MAX_FILE_BYTES = 200_000_000
MAX_CELLS = 50_000_000  # numbers in one array
MAX_TABLE_CELLS = 100_000_000  # rows x columns of a CSV table
MAX_JSON_RECORDS = 3_500_000  # in a file
MAX_JSON_VALUES = 25_000_000  # in a file; a list counts as three, and a record as four
MAX_PARTS = 2_000_000  # the headings of a document, or the fields outside a reply's tables
MAX_STORED_CHARS = 20_000_000  # of the cut replies that one wrapped tool keeps
MAX_STORED_SECONDS = 3600
MAX_STATES = 100_000  # of a world that is solved exactly

# Time
MAX_TYPED_BYTES = 2_000_000  # of text that a person types, which is slow to parse and to show
MAX_HORIZON = 1000  # steps in one simulated or planned episode
MAX_PYTHON_STEPS = 2_000_000  # steps that run in plain Python
MAX_COMPILED_STEPS = 10**10  # steps that run in Numba or NumPy; they take a minute or two
MAX_COMPARISONS = 100_000  # in one round of fitting a reward model
MAX_ROUNDS = 20
MAX_FEATURES = 100  # of a step, and of a last state

# The size of a record and its report
MAX_ITEMS = 10_000  # in one list, such as the steps of an episode or the seeds of a study
MAX_ENTRIES = 500_000  # in one table, such as steps x candidates
MAX_GROUPS = 100  # of a log's column that is adjusted for, or checked for a reversal
MAX_RECORDED_ENTRIES = 50_000  # states x actions, for a record to keep a user's world or reward
MAX_MAPPED_STATES = 2500  # for a grid's policy to be drawn

# What is handed in
MAX_RUNS = 10  # in one hand-in file
MAX_ZIP_DEPTH = 5  # of zips inside zips
MAX_ZIP_GROWTH = 50  # a zip may unpack to this many times (its own size + 1 MB)

# The call stack
MAX_DEPTH = 200  # of nested data
MAX_TAG_DEPTH = 512  # of a web page, which nests deeper than data does
