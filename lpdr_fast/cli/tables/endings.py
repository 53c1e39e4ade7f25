"""What a file's name says about its format."""

import re
from pathlib import Path

PARQUET = ".parquet", ".pq"
PICTURES = ".png", ".svg", ".pdf"
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
# These name no format, and nor does a number, a date or a version.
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
    """The ending beneath a compression that `lpdr` can undo, as .csv is in a.csv.gz."""
    return suffix(Path(path or "").stem if suffix(path) in COMPRESSIONS else path)


def names_parquet(path: str) -> bool:
    """Some writers add the compression that Parquet uses inside, as in a.parquet.gzip."""
    is_marked = FORMATS.get(suffix(path)) == "a compressed file"
    return suffix(Path(path).stem if is_marked else path) in PARQUET


def is_neutral(ending: str) -> bool:
    return bool(_NEUTRAL.fullmatch(ending))
