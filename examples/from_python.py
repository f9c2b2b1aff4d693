"""Predict one row of a table through the shared C API, with nothing but ctypes.

python3 examples/from_python.py build/recipes/libstretto-c.so runs/tabular age=41 city=Oslo
"""

import ctypes
import sys


def main(library: str, run: str, *assignments: str) -> None:
    stretto = ctypes.CDLL(library)
    stretto.stretto_last_error.restype = ctypes.c_char_p
    stretto.stretto_model_class_name.restype = ctypes.c_char_p
    stretto.stretto_model_classes.restype = ctypes.c_size_t

    def check(status: int) -> None:
        if status != 0:
            sys.exit(stretto.stretto_last_error().decode())

    model = ctypes.c_void_p()
    check(stretto.stretto_model_open(run.encode(), None, ctypes.byref(model)))
    pairs = [text.encode().split(b"=", 1) for text in assignments]
    columns, cells = ((ctypes.c_char_p * len(pairs))(*side) for side in zip(*pairs, strict=True))
    scores = (ctypes.c_float * max(stretto.stretto_model_classes(model), 1))()
    count, rows, size = map(ctypes.c_size_t, (len(pairs), 1, len(scores)))
    check(stretto.stretto_model_predict_rows(model, columns, count, cells, rows, scores, size))
    for index, score in enumerate(scores):
        name = stretto.stretto_model_class_name(model, ctypes.c_size_t(index)) or b"value"
        print(f"{name.decode()}\t{score:.6g}")
    stretto.stretto_model_destroy(model)


if __name__ == "__main__":
    main(*sys.argv[1:])
