"""Tells a file's format from the ending of its name."""

import re
from pathlib import Path

PARQUET = ".parquet", ".pq"
PICTURES = ".png", ".svg", ".pdf"
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
# These endings name no format. Nor does a number, a date, a version or the lack of an ending.
_NEUTRAL = re.compile(r"|\.(txt|text|dat|data|out|log|tmp|bak|new|v?\d[\d_-]*)")
_FORMATS = {
    "a table as text": " ".join(DELIMITERS),
    "Parquet": " ".join(PARQUET),
    "a NumPy array": ".npy",
    "an archive": ".zip .tar .tgz .7z .rar .npz",
    "a compressed file": ".gz .zst .bz2 .xz .lzma .lz4 .br .z .gzip .zstd .snappy",
    "a spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
    "a statistics program's file": ".dta .sav .sas7bdat .xpt .rds .rda .rdata .mat",
    "a binary table": ".feather .arrow .ipc .orc .avro .h5 .hdf5 .nc .db .sqlite .duckdb",
    "a pickle": ".pkl .pickle .joblib",
    "JSON": ".json .jsonl .ndjson .geojson",
    "markup": ".html .htm .xml .yaml .yml",
    "a picture": " ".join([*PICTURES, ".jpg", ".jpeg"]),
}
FORMATS = {ending: kind for kind, endings in _FORMATS.items() for ending in endings.split()}


def suffix(path: str | None) -> str:
    return Path(path or "").suffix.lower()


def inner_suffix(path: str | None) -> str:
    """Returns the ending before any compression that `lpdr` can undo, such as .csv in a.csv.gz."""
    return suffix(Path(path or "").stem if suffix(path) in COMPRESSIONS else path)


def names_parquet(path: str) -> bool:
    """Returns whether the name is a Parquet file's. It may end in a codec, as in a.parquet.gzip."""
    names_codec = FORMATS.get(suffix(path)) == "a compressed file"
    return suffix(Path(path).stem if names_codec else path) in PARQUET


def is_neutral(ending: str) -> bool:
    return bool(_NEUTRAL.fullmatch(ending))
